import { type MachinesClient, machinesClient } from "./capacity/client.js";
import { KubeClient } from "./kube/client.js";
import type { ConnectionOptions } from "./kube/kubeconfig.js";
import { createNim, type Nim } from "./nim/client.js";
import { type QueueClient, queueClient } from "./queue/client.js";
import { createRay, type Ray } from "./ray/client.js";
import { createRuns } from "./run/client.js";
import type { Runs } from "./run/types.js";

/** A connection to one cluster, as `connect` returns it. Each property is the client for one kind of work. */
export interface Slipway {
  /** The namespace that calls use unless they are given another. */
  readonly namespace: string;
  /** Starts, uses and takes down Ray clusters and RayJobs. */
  readonly ray: Ray;
  /** Runs gangs of plain pods, such as a PyTorch training job. */
  readonly runs: Runs;
  /** Serves NVIDIA NIM models. */
  readonly nim: Nim;
  /** Shows what waits in the queue, and why. */
  readonly queue: QueueClient;
  /** Shows machines with their prices and cost, and lets an admin manage them. */
  readonly machines: MachinesClient;
  /** Closes the connections. Idle ones never keep a process alive, so a script may leave this out. */
  close(): void;
}

/**
 * Connects to a cluster. It only reads the kubeconfig: nothing is sent until the first call.
 *
 * @example
 * import { connect } from "slipway";
 *
 * const slipway = await connect({ namespace: "demo" });
 * await slipway.ray.up({ name: "demo", numWorkers: 2 });
 * const { dashboardUrl } = await slipway.ray.waitReady("demo");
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
