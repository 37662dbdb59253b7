import { type MachinesClient, machinesClient } from "./capacity/client.js";
import { KubeClient } from "./kube/client.js";
import type { ConnectionOptions } from "./kube/kubeconfig.js";
import { createNim, type Nim } from "./nim/client.js";
import { type QueueClient, queueClient } from "./queue/client.js";
import { createRay, type Ray } from "./ray/client.js";
import { createRuns } from "./run/client.js";
import type { Runs } from "./run/types.js";

/** A connection to one cluster, in one namespace. */
export interface Slipway {
  readonly namespace: string;
  readonly ray: Ray;
  readonly runs: Runs;
  readonly nim: Nim;
  readonly queue: QueueClient;
  readonly machines: MachinesClient;
  /** Closes the connections. Idle ones never keep a process alive, so a script may leave this out. */
  close(): void;
}

/**
 * Reads the kubeconfig. Nothing is sent until the first call.
 *
 * @example
 * const slipway = await connect({ namespace: "demo" });
 */
export async function connect(options: ConnectionOptions = {}): Promise<Slipway> {
  const client = await KubeClient.connect(options);
  const machines = machinesClient(client);
  return {
    namespace: client.namespace,
    ray: createRay(client, machines.quote),
    runs: createRuns(client, machines.quote),
    nim: createNim(client),
    queue: queueClient(client),
    machines,
    close: () => client.close(),
  };
}
