import { mkdtempSync } from "node:fs";
import { rm } from "node:fs/promises";
import type { Container, Pod } from "../../../api/pod.js";
import { controllerOf, keyOf, type Stored, type StringMap } from "../../../kube/objects.js";
import { parseQuantity } from "../../../kube/quantity.js";
import type { Context } from "../../../runtime/index.js";
import { pause, unlessAborted } from "../../../support/async.js";
import { removeAfterOurDeath } from "../../process.js";
import type { PodRuntime } from "../kubelets.js";
import type { PodNetwork } from "../pod-network.js";
import type { PodState } from "../pod-status.js";
import type { StandInEnvironment } from "../stand-in.js";
import { podLogFile, prepareContainer, runContainer } from "./container.js";
import { GROUP_LABEL, METRICS_PORT, NODE_TYPE_LABEL, RAY_PORTS, RayClusters } from "./kinds.js";
import { groupsOf } from "./objects.js";
import { type RayNode, startRayNode } from "./ray-node.js";

interface RayPod {
  readonly pod: Stored<Pod>;
  readonly stopping: AbortController;
  state: PodState;
  node?: RayNode;
  done?: Promise<void>;
}

const RESTART_DELAY_MS = 2000;
const CERT_STEP = "create-cert";

/** Runs real Ray for each bound Ray pod, and restarts it as a kubelet would. Of the pod's own commands it runs only the certificate step. */
export class RayRuntime implements PodRuntime {
  readonly #environment: StandInEnvironment;
  readonly #network: PodNetwork;
  readonly #program: string;
  readonly #pods = new Map<string, RayPod>();
  #closed = false;

  constructor(environment: StandInEnvironment, network: PodNetwork, program: string) {
    this.#environment = environment;
    this.#network = network;
    this.#program = program;
    environment.teardown.add(() => {
      this.#closed = true;
      return Promise.all([...this.#pods.keys()].map((key) => this.stop(key)));
    });
  }

  async sync(pod: Stored<Pod>, context: Context): Promise<PodState | undefined> {
    if (controllerOf(pod)?.kind !== RayClusters.kind || this.#closed) return undefined;
    const known = this.#pods.get(keyOf(pod));
    if (known) return known.state;
    const entry: RayPod = { pod, state: "creating", stopping: new AbortController() };
    this.#pods.set(keyOf(pod), entry);
    entry.done = this.#keepRunning(entry, context);
    return entry.state;
  }

  async stop(podKey: string): Promise<void> {
    const entry = this.#pods.get(podKey);
    entry?.stopping.abort();
    await entry?.done;
    this.#pods.delete(podKey);
  }

  async #keepRunning(entry: RayPod, { log, enqueue }: Context): Promise<void> {
    const { signal } = entry.stopping;
    const report = (state: PodState): void => {
      entry.state = state;
      enqueue(keyOf(entry.pod));
    };
    while (!signal.aborted) {
      // Not under TMPDIR, which can be too long for a unix socket's path.
      const directory = mkdtempSync("/tmp/ray-");
      const cancelRemoval = removeAfterOurDeath(directory);
      await this.#runOnce(entry, directory, report).catch((error: unknown) => {
        if (!signal.aborted) log.warn({ error }, "Ray does not run");
      });
      await rm(directory, { recursive: true, force: true, maxRetries: 3 });
      cancelRemoval();
      if (entry.node) report("failed");
      await pause(entry.node ? RESTART_DELAY_MS : 250, signal);
    }
  }

  async #runOnce(entry: RayPod, directory: string, report: (state: PodState) => void): Promise<void> {
    const { plane } = this.#environment;
    const { pod, stopping } = entry;
    const { signal } = stopping;
    const { namespace, labels } = pod.metadata;
    const client = plane.admin.with({ signal });
    const cluster = await client.get(RayClusters, { name: controllerOf(pod)?.name ?? "", namespace });
    const params = groupsOf(cluster).find((group) => group.name === labels?.[GROUP_LABEL])?.rayStartParams;
    const [container] = pod.spec.containers;
    const joins = isHead(pod) ? undefined : await this.#headPort(pod, signal);

    const logFile = podLogFile(plane.directory, pod.metadata);
    const hosted = { client, namespace, spec: pod.spec, directory, logFile };
    const certStep = pod.spec.initContainers?.find((init) => init.name === CERT_STEP);
    if (certStep) await runContainer(this.#program, hosted, certStep);
    // KubeRay names the head's port in the cluster there, and here it has another.
    const { RAY_ADDRESS: _, ...env } = (await prepareContainer(hosted, container)).env;
    const resources = resourcesOf(container, params);
    const node = await startRayNode({ program: this.#program, directory, logFile, env, resources, joins });
    entry.node = node;
    const { dashboard, client: clientPort, gcs, metrics } = node.ports;
    const ports = {
      [RAY_PORTS.gcs]: gcs,
      [RAY_PORTS.dashboard]: dashboard,
      [RAY_PORTS.client]: clientPort,
      [METRICS_PORT]: metrics,
    };
    const withdraw = this.#network.publish(pod, joins ? {} : ports);
    try {
      report("unready");
      await node.child.until(node.isReady, signal, 250);
      report("running");
      await unlessAborted(node.child.exited, signal);
    } finally {
      withdraw();
      await node.child.kill();
    }
  }

  /** Waits for the head, as KubeRay's `wait-gcs-ready` container does. */
  async #headPort(worker: Pod, signal: AbortSignal): Promise<number> {
    const isItsHead = ({ pod }: RayPod): boolean => isHead(pod) && controllerOf(pod)?.uid === controllerOf(worker)?.uid;
    for (;;) {
      signal.throwIfAborted();
      const head = [...this.#pods.values()].find(isItsHead);
      if (head?.state === "running" && head.node) return head.node.ports.gcs;
      await pause(100, signal);
    }
  }
}

function isHead({ metadata }: Pod): boolean {
  return metadata.labels?.[NODE_TYPE_LABEL] === "head";
}

function resourcesOf(container: Container | undefined, params: StringMap = {}): StringMap {
  const limit = (name: string, otherwise: number): string =>
    String(Math.ceil(parseQuantity(container?.resources?.limits?.[name] ?? otherwise)));
  // KubeRay hands this one to a shell, so it comes quoted.
  const custom = params.resources?.replace(/^(["'])(.*)\1$/s, "$2").replaceAll('\\"', '"');
  return {
    "num-cpus": params["num-cpus"] ?? limit("cpu", 1),
    "num-gpus": params["num-gpus"] ?? limit("nvidia.com/gpu", 0),
    ...(custom && { resources: custom }),
  };
}
