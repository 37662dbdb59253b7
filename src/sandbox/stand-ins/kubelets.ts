import { type Node, Nodes } from "../../api/core.js";
import { hasEnded, type Pod, Pods } from "../../api/pod.js";
import { type Condition, type ConditionStatus, findCondition } from "../../kube/conditions.js";
import { isDeleting, keyOf, type Stored, type StringMap } from "../../kube/objects.js";
import { matchesSelector } from "../../kube/selector.js";
import {
  bySameName,
  type Context,
  type Controller,
  index,
  type Result,
  requeueAfter,
  type Trigger,
  view,
  writeStatus,
} from "../../runtime/index.js";
import { REGION } from "./cluster-config.js";
import { GPU, installNodeAgents } from "./node-agents.js";
import { cloudLabels, type NodeShape, nodeFor, readyCondition } from "./node-shape.js";
import { GPUS_ANNOTATION, type NodeDelays, nodeStatusControllers, STARTING } from "./node-status.js";
import { POD_STATES, type PodState, podStatus } from "./pod-status.js";
import type { StandIn, StandInEnvironment } from "./stand-in.js";
import { Stopwatches } from "./stopwatches.js";

/** On a pod: one of `POD_STATES`, which it then takes. */
export const POD_STATE_ANNOTATION = "sandbox.slipway.dev/state";
const NODE_DELAYS: NodeDelays = { readyMs: 200, gpusMs: 0 };
const TERMINATION_MS = 200;

export interface PodMatch {
  readonly namespace: string;
  readonly name?: string;
  readonly labels?: StringMap;
}

/** Runs a real program for some pods. */
export interface PodRuntime {
  /** Starts the pod's program if need be, and says how it is. Undefined if the pod is not one of its own. */
  sync(pod: Stored<Pod>, context: Context): Promise<PodState | undefined>;
  /** For a pod that it has reported as failed. Default 1. */
  exitCodeOf?(podKey: string): number | undefined;
  stop(podKey: string): Promise<void>;
  /** What the pod has printed. Undefined if the pod is not one of its own. */
  logOf?(podKey: string): string | undefined;
}

const BoundPods = view(Pods, { fields: [{ path: "spec.nodeName", not: "" }] });
const podsByNode = index(BoundPods, ({ spec }) => [spec.nodeName]);

const whenReadinessChanges: Trigger = {
  view: Nodes,
  keys(before, after, cache): string[] {
    const node = after ?? before;
    if (!node || readinessOf(before) === readinessOf(after)) return [];
    return cache.lookup(podsByNode, node.metadata.name).map(keyOf);
  },
};

/** Stands in for the kubelet of every Node. It runs no container: it reports that they run. */
export class Kubelets implements StandIn {
  readonly runtimes: PodRuntime[] = [];
  /** Where the API server reaches every kubelet. */
  apiPort = 0;
  readonly #environment: StandInEnvironment;
  #rules: Array<{ match: PodMatch; state: PodState }> = [];
  readonly #held = new Set<PodMatch>();
  readonly #delays = { ...NODE_DELAYS };
  readonly #terminating = new Stopwatches();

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

  /** New Nodes are Ready this long after they join. `Infinity` holds them until the next call. */
  delayReady(ms: number): void {
    this.#delays.readyMs = ms;
    this.#environment.resync();
  }

  /** GPUs appear this long after the device plugin starts. `Infinity` holds them until the next call. */
  delayGpus(ms: number): void {
    this.#delays.gpusMs = ms;
    this.#environment.resync();
  }

  /** The Node stays so until the next call. If `False` it starts no pod. If `Unknown`, it ends none either. */
  setReady(name: string, status: ConditionStatus): Promise<void> {
    const reasons = { True: "KubeletReady", False: "KubeletNotReady", Unknown: "NodeStatusUnknown" };
    return this.setConditions(name, [readyCondition(status, reasons[status])]);
  }

  /** Sets these conditions of a Node, and leaves its others. */
  async setConditions(name: string, conditions: readonly Condition[]): Promise<void> {
    const { admin } = this.#environment.plane;
    const { status } = await admin.get(Nodes, { name });
    const others = status?.conditions?.filter(({ type }) => !findCondition(conditions, type)) ?? [];
    await admin.patch(
      Nodes,
      { name },
      { status: { conditions: [...others, ...conditions] } },
      { subresource: "status" },
    );
  }

  /** Changes how many GPUs the device plugin finds on a Node that has joined with some. */
  async setGpus(name: string, count: number): Promise<void> {
    const annotations = { [GPUS_ANNOTATION]: String(count) };
    await this.#environment.plane.admin.patch(Nodes, { name }, { metadata: { annotations } });
  }

  reset(): void {
    this.#rules = [];
    this.#held.clear();
    Object.assign(this.#delays, NODE_DELAYS);
    this.#environment.resync();
  }

  /** Registers a new machine's Node. It is not Ready at first, and has no GPUs until the device plugin runs there. */
  join(shape: NodeShape): Promise<Stored<Node>> {
    const annotations = { ...shape.annotations, ...(shape.gpus && { [GPUS_ANNOTATION]: String(shape.gpus) }) };
    const node = nodeFor({ ...shape, annotations }, this.apiPort);
    const status = { ...node.status, conditions: [readyCondition("False", STARTING)] };
    return this.#environment.plane.admin.create(Nodes, { ...node, status });
  }

  /** Registers a Node that stands for one which was set up long ago: Ready, and with its GPUs. */
  addNode(shape: NodeShape): Promise<Stored<Node>> {
    const { status, ...node } = nodeFor(shape, this.apiPort);
    const devices = shape.gpus ? { [GPU]: String(shape.gpus) } : undefined;
    return this.#environment.plane.admin.create(Nodes, {
      ...node,
      status: {
        ...status,
        capacity: { ...status?.capacity, ...devices },
        allocatable: { ...status?.allocatable, ...devices },
        conditions: [readyCondition("True", "KubeletReady")],
      },
    });
  }

  async start(): Promise<void> {
    await installNodeAgents(this.#environment.plane.admin);
    const labels = cloudLabels("m6i.xlarge", REGION, `${REGION}a`);
    await this.addNode({ name: "worker-0", cpu: 4, memoryMb: 16_384, labels });
  }

  controllers(): Controller[] {
    return [
      ...nodeStatusControllers(this.#delays),
      // Not `defineController`, which passes over an object that is being deleted.
      {
        name: "kubelet-pods",
        triggers: [bySameName(BoundPods), whenReadinessChanges],
        allKeys: (cache) => cache.list(BoundPods).map(keyOf),
        reconcile: async (key, context) => {
          const pod = context.cache.get(BoundPods, key);
          if (!pod || !isDeleting(pod)) this.#terminating.delete(key);
          if (!pod) return this.#stopProgram(key);
          const ready = readinessOf(context.cache.get(Nodes, pod.spec.nodeName ?? ""));
          if (ready === "Unknown") return;
          if (isDeleting(pod)) return this.#terminate(pod, context);
          if (ready !== "False") await this.#syncPod(pod, context);
        },
      },
    ];
  }

  async #terminate(pod: Stored<Pod>, { client }: Context): Promise<Result> {
    if ([...this.#held].some((match) => matches(match, pod))) return;
    const left = TERMINATION_MS - this.#terminating.elapsed(keyOf(pod));
    if (left > 0 && !hasEnded(pod)) return requeueAfter(left);
    await this.#stopProgram(keyOf(pod));
    if (!hasEnded(pod)) await writeStatus(client, Pods, pod, podStatus(pod, "failed"));
    await client.delete(Pods, pod, { gracePeriodSeconds: 0 });
  }

  async #syncPod(pod: Stored<Pod>, context: Context): Promise<void> {
    if (hasEnded(pod)) return this.#stopProgram(keyOf(pod));
    let state =
      this.#rules.find(({ match }) => matches(match, pod))?.state ??
      POD_STATES.find((known) => known === pod.metadata.annotations?.[POD_STATE_ANNOTATION]);
    if (state === "running") state = undefined;
    for (const runtime of this.runtimes) state ??= await runtime.sync(pod, context);
    const exitCode = this.runtimes.map((runtime) => runtime.exitCodeOf?.(keyOf(pod))).find(Boolean);
    await writeStatus(context.client, Pods, pod, podStatus(pod, state ?? "running", exitCode));
  }

  async #stopProgram(podKey: string): Promise<void> {
    await Promise.all(this.runtimes.map((runtime) => runtime.stop(podKey)));
  }
}

function readinessOf(node: Node | undefined): string | undefined {
  return findCondition(node?.status?.conditions, "Ready")?.status;
}

function matches({ namespace, name, labels }: PodMatch, { metadata }: Pod): boolean {
  const named = name === undefined || name === metadata.name;
  return namespace === metadata.namespace && named && matchesSelector({ matchLabels: labels }, metadata.labels);
}
