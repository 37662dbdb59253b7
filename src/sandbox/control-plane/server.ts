import { join } from "node:path";
import { Child } from "../process.js";

/** Values by flag name, without dashes. */
export type Flags = Readonly<Record<string, string | number | boolean>>;

export function toArguments(flags: Flags): string[] {
  return Object.entries(flags).map(([name, value]) => `--${name}=${value}`);
}

export function logFileOf(directory: string, name: string): string {
  return join(directory, "logs", `${name}.log`);
}

export interface ServerOptions {
  /** Where its data, keys and logs go. */
  readonly directory: string;
  /** Leaves Go's garbage collector at its defaults, for a cluster of thousands of Nodes. */
  readonly large?: boolean | undefined;
}

/** Collecting garbage less often saves much of the CPU that a start takes. The limit is too low for a large cluster. */
const SMALL_CLUSTER = { GOGC: "300", GOMEMLIMIT: "700MiB" };

/** Starts one of the Go servers. It inherits nothing, such as a proxy or `ETCD_*` settings, from our environment. */
export function startServer(name: string, command: string, flags: Flags, { directory, large }: ServerOptions): Child {
  const env = large ? {} : SMALL_CLUSTER;
  return new Child({ name, command, args: toArguments(flags), env, logFile: logFileOf(directory, name) });
}
