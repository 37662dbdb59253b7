import { Leases } from "../../api/coordination.js";
import { type Node, Nodes, type Taint } from "../../api/core.js";
import { hasEnded, type Pod, Pods } from "../../api/pod.js";
import { isDeleting, keyOf, type Stored, type StringMap } from "../../kube/objects.js";
import { matchesSelector } from "../../kube/selector.js";
import { microTimestamp, timestamp } from "../../kube/time.js";
import {
  bySameName,
  type Context,
  type Controller,
  defineController,
  type Result,
  requeueAfter,
  view,
  writeStatus,
} from "../../runtime/index.js";
import { LOOPBACK } from "../ports.js";
import { POD_STATES, type PodState, podStatus } from "./pod-status.js";
import type { StandIn, StandInEnvironment } from "./stand-in.js";

/** On a pod: one of `POD_STATES`, which it then takes. */
export const POD_STATE_ANNOTATION = "sandbox.slipway.dev/state";
/** On a Node: the GPUs that its device plugin will advertise. */
const GPUS_ANNOTATION = "sandbox.slipway.dev/gpus";
const GPU = "nvidia.com/gpu";
const HEARTBEAT_MS = 60_000;

export interface NodeShape {
  readonly name: string;
  /** The machine's size. Half a core and 1 GiB of it are reserved, as on OpenShift. */
  readonly cpu: number;
  readonly memoryMb: number;
  readonly gpus?: number;
  readonly labels?: StringMap | undefined;
  readonly annotations?: StringMap | undefined;
  readonly taints?: Taint[] | undefined;
  readonly providerID?: string | undefined;
}

export interface PodMatch {
  readonly namespace: string;
  readonly name?: string;
  readonly labels?: StringMap;
}

/** Runs a real program for some pods. */
export interface PodRuntime {
  /** Starts the pod's program if need be, and says how it is. Undefined if the pod is not one of its own. */
  sync(pod: Stored<Pod>, context: Context): Promise<PodState | undefined>;
  stop(podKey: string): Promise<void>;
}

const BoundPods = view(Pods, { fields: [{ path: "spec.nodeName", not: "" }] });

/** Stands in for the kubelet of every Node. It runs no container: it reports that they run. */
export class Kubelets implements StandIn {
  readonly runtimes: PodRuntime[] = [];
  /** Where the API server reaches every kubelet. */
  apiPort = 0;
  readonly #environment: StandInEnvironment;
  #rules: Array<{ match: PodMatch; state: PodState }> = [];
  readonly #held = new Set<PodMatch>();
  #gpuDelayMs = 0;

  constructor(environment: StandInEnvironment) {
    this.#environment = environment;
  }

  /** Matching pods, present and future, take this state. The latest call wins, and an ended pod stays ended. */
  setPods(match: PodMatch, state: PodState): void {
    this.#rules.unshift({ match, state });
    this.#environment.resync();
  }

  /** Matching pods stay Terminating when deleted, until the returned function is called. */
  holdTermination(match: PodMatch): () => void {
    this.#held.add(match);
    this.#environment.resync();
    return () => {
      this.#held.delete(match);
      this.#environment.resync();
    };
  }

  /** GPUs appear this long after their Node is Ready. `Infinity` holds them until the next call. */
  delayGpus(ms: number): void {
    this.#gpuDelayMs = ms;
    this.#environment.resync();
  }

  reset(): void {
    this.#rules = [];
    this.#held.clear();
    this.delayGpus(0);
  }

  /** Registers a Ready Node. */
  addNode({ name, cpu, memoryMb, gpus, labels, annotations, taints, providerID }: NodeShape): Promise<Stored<Node>> {
    const standard = { "kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64" };
    const common = { pods: "250", "ephemeral-storage": "100Gi" };
    const times = { lastHeartbeatTime: timestamp(), lastTransitionTime: timestamp() };
    return this.#environment.plane.admin.create(Nodes, {
      metadata: {
        name,
        labels: { ...standard, "node-role.kubernetes.io/worker": "", ...labels },
        annotations: { ...annotations, [GPUS_ANNOTATION]: String(gpus ?? 0) },
      },
      spec: { taints, providerID },
      status: {
        addresses: [{ type: "InternalIP", address: LOOPBACK }],
        daemonEndpoints: { kubeletEndpoint: { Port: this.apiPort } },
        capacity: { ...common, cpu: String(cpu), memory: `${memoryMb}Mi` },
        allocatable: { ...common, cpu: `${cpu * 1000 - 500}m`, memory: `${memoryMb - 1024}Mi` },
        conditions: [{ type: "Ready", status: "True", reason: "KubeletReady", ...times }],
      },
    });
  }

  async start(): Promise<void> {
    await this.addNode({ name: "worker-0", cpu: 4, memoryMb: 16_384 });
  }

  controllers(): Controller[] {
    return [
      defineController(Nodes, { name: "kubelet-nodes", reconcile: (node, context) => this.#syncNode(node, context) }),
      // Not `defineController`, which passes over an object that is being deleted.
      {
        name: "kubelet-pods",
        triggers: [bySameName(BoundPods)],
        allKeys: (cache) => cache.list(BoundPods).map(keyOf),
        reconcile: (key, context) => {
          const pod = context.cache.get(BoundPods, key);
          if (!pod) return this.#stopProgram(key);
          return isDeleting(pod) ? this.#terminate(pod, context) : this.#syncPod(pod, context);
        },
      },
    ];
  }

  async #terminate(pod: Stored<Pod>, { client }: Context): Promise<void> {
    if ([...this.#held].some((match) => matches(match, pod))) return;
    await this.#stopProgram(keyOf(pod));
    if (!hasEnded(pod)) await writeStatus(client, Pods, pod, podStatus(pod, "failed"));
    await client.delete(Pods, pod, { gracePeriodSeconds: 0 });
  }

  async #syncNode(node: Stored<Node>, { client }: Context): Promise<Result> {
    const { name, uid, annotations, creationTimestamp } = node.metadata;
    const gpus = annotations?.[GPUS_ANNOTATION] ?? "0";
    const missing = gpus !== "0" && node.status?.capacity?.[GPU] === undefined;
    const gpusIn = missing ? Date.parse(creationTimestamp) + this.#gpuDelayMs - Date.now() : Number.POSITIVE_INFINITY;
    if (gpusIn <= 0) {
      const status = { capacity: { [GPU]: gpus }, allocatable: { [GPU]: gpus } };
      await client.patch(Nodes, node, { status }, { subresource: "status" });
    }
    await client.apply(Leases, {
      metadata: {
        name,
        namespace: "kube-node-lease",
        ownerReferences: [{ apiVersion: "v1", kind: "Node", name, uid }],
      },
      spec: { holderIdentity: name, leaseDurationSeconds: 300, renewTime: microTimestamp() },
    });
    return requeueAfter(gpusIn > 0 ? Math.min(gpusIn, HEARTBEAT_MS) : HEARTBEAT_MS);
  }

  async #syncPod(pod: Stored<Pod>, context: Context): Promise<void> {
    if (hasEnded(pod)) return this.#stopProgram(keyOf(pod));
    let state =
      this.#rules.find(({ match }) => matches(match, pod))?.state ??
      POD_STATES.find((known) => known === pod.metadata.annotations?.[POD_STATE_ANNOTATION]);
    if (state === "running") state = undefined;
    for (const runtime of this.runtimes) state ??= await runtime.sync(pod, context);
    await writeStatus(context.client, Pods, pod, podStatus(pod, state ?? "running"));
  }

  async #stopProgram(podKey: string): Promise<void> {
    await Promise.all(this.runtimes.map((runtime) => runtime.stop(podKey)));
  }
}

function matches({ namespace, name, labels }: PodMatch, { metadata }: Pod): boolean {
  const named = name === undefined || name === metadata.name;
  return namespace === metadata.namespace && named && matchesSelector({ matchLabels: labels }, metadata.labels);
}
