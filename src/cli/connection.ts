import type { Command } from "commander";
import type { KubeClient } from "../kube/client.js";
import type { ConnectionOptions } from "../kube/kubeconfig.js";
import { InterruptedError } from "./failure.js";
import { note, printable } from "./terminal.js";

let interruption: AbortController | undefined;

/** Aborts on Ctrl-C, SIGTERM or a closed terminal. A second signal of the same kind ends the process at once. */
export function interrupted(): AbortSignal {
  if (!interruption) {
    interruption = new AbortController();
    for (const name of ["SIGINT", "SIGTERM", "SIGHUP"]) {
      process.once(name, () => interruption?.abort(new InterruptedError("interrupted")));
    }
  }
  return interruption.signal;
}

export function connectionOptions(command: Command): ConnectionOptions {
  const { kubeconfig, context, namespace } = command.optsWithGlobals<ConnectionOptions>();
  return { kubeconfig, context, namespace };
}

/** Runs `work` against the cluster that the global flags name. The client stops on Ctrl-C. */
export async function withCluster<T>(command: Command, work: (client: KubeClient) => Promise<T>): Promise<T> {
  const { KubeClient } = await import("../kube/client.js");
  const onWarning = (text: string): void => note(`warning: ${printable(text)}`);
  const client = await KubeClient.connect(connectionOptions(command), { onWarning });
  try {
    return await work(client.with({ signal: interrupted() }));
  } finally {
    client.close();
  }
}
