// Commands that take several names, or a label selector.
import { type Command, Option } from "commander";
import { mapConcurrently } from "../support/async.js";
import { asPairs } from "./arguments.js";
import { interrupted } from "./connection.js";
import { reportFailure, UsageError } from "./failure.js";
import { note } from "./terminal.js";

export interface SelectorFlags {
  selector?: string;
}

/**
 * How many targets are handled at once. Each wait holds a few watches, and an API server limits a client's connections.
 */
const AT_ONCE = 8;

export function selectorOption(): Option {
  return new Option("-l, --selector <selector>", "those whose labels match, such as sweep=lr");
}

export function labelOption(): Option {
  return new Option("--label <key=value>", "label to select it by; may be repeated").argParser(asPairs);
}

/** The names that were typed, or else those that the selector matches. */
export async function targetsOf(
  command: Command,
  list: (flags: SelectorFlags) => Promise<ReadonlyArray<{ name: string }>>,
): Promise<string[]> {
  const { selector } = command.opts<SelectorFlags>();
  // An empty selector, as from a variable that is not set, would match everything.
  if (command.args.length > 0 === Boolean(selector?.trim())) throw new UsageError("give either names or --selector");
  if (!selector) return [...new Set(command.args)];
  const names = (await list({ selector })).map(({ name }) => name);
  if (names.length === 0) note("Nothing matches the selector.");
  return names;
}

/** A failure with one name is reported and fails the command, but does not stop the work on the others. */
export async function forEachTarget(names: readonly string[], work: (name: string) => Promise<unknown>): Promise<void> {
  await mapConcurrently(names, AT_ONCE, (name) =>
    work(name).catch((error: unknown) => {
      if (names.length === 1 || interrupted().aborted) throw error;
      process.exitCode = reportFailure(error);
    }),
  );
}

/** What starts a line of progress, so that the lines of several can be told apart. */
export function prefixOf(name: string, names: readonly string[]): string {
  return names.length > 1 ? `${name}: ` : "";
}
