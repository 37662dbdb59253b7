import { mkdtemp, rm } from "node:fs/promises";
import { join } from "node:path";
import type { Pod } from "../../../api/pod.js";
import { controllerOf, keyOf, type Stored } from "../../../kube/objects.js";
import type { Context } from "../../../runtime/index.js";
import { pause } from "../../../support/async.js";
import type { PodRuntime } from "../kubelets.js";
import type { PodNetwork } from "../pod-network.js";
import type { PodState } from "../pod-status.js";
import type { StandInEnvironment } from "../stand-in.js";
import { type HostedPod, podLogFile, runContainer } from "./container.js";
import { resolveService } from "./service-names.js";

interface Run {
  readonly stopping: AbortController;
  state: PodState;
  done?: Promise<void>;
}

/** Really runs the commands of a RayJob's submitter pod, whether KubeRay or its stand-in made it. */
export class SubmitterRuntime implements PodRuntime {
  readonly #environment: StandInEnvironment;
  readonly #network: PodNetwork;
  readonly #program: string;
  readonly #runs = new Map<string, Run>();

  constructor(environment: StandInEnvironment, network: PodNetwork, program: string) {
    this.#environment = environment;
    this.#network = network;
    this.#program = program;
    environment.teardown.add(() => Promise.all([...this.#runs.keys()].map((key) => this.stop(key))));
  }

  async sync(pod: Stored<Pod>, { log, enqueue }: Context): Promise<PodState | undefined> {
    const address = pod.spec.containers[0]?.env?.find(({ name }) => name === "RAY_DASHBOARD_ADDRESS")?.value;
    if (controllerOf(pod)?.kind !== "Job" || !address) return undefined;
    const known = this.#runs.get(keyOf(pod));
    if (known) return known.state;
    const run: Run = { state: "running", stopping: new AbortController() };
    this.#runs.set(keyOf(pod), run);
    const end = (state: PodState): void => {
      run.state = state;
      enqueue(keyOf(pod));
    };
    run.done = this.#run(pod, address, run.stopping.signal).then(
      () => end("succeeded"),
      (error: unknown) => {
        if (run.stopping.signal.aborted) return;
        log.warn({ error }, "a RayJob's submitter failed");
        end("failed");
      },
    );
    return run.state;
  }

  async stop(podKey: string): Promise<void> {
    const run = this.#runs.get(podKey);
    run?.stopping.abort();
    await run?.done;
    this.#runs.delete(podKey);
  }

  async #run(pod: Pod, address: string, signal: AbortSignal): Promise<void> {
    const { plane } = this.#environment;
    let local = await resolveService(this.#network, address);
    for (; !local; local = await resolveService(this.#network, address)) {
      signal.throwIfAborted();
      await pause(250, signal);
    }
    const hosted: HostedPod = {
      client: plane.admin.with({ signal }),
      namespace: pod.metadata.namespace,
      spec: pod.spec,
      directory: await mkdtemp(join(plane.directory, "submitter-")),
      logFile: podLogFile(plane.directory, pod.metadata),
      addresses: { [address]: local },
    };
    try {
      for (const container of [...(pod.spec.initContainers ?? []), ...pod.spec.containers.slice(0, 1)]) {
        await runContainer(this.#program, hosted, container);
      }
    } finally {
      await rm(hosted.directory, { recursive: true, force: true });
    }
  }
}
