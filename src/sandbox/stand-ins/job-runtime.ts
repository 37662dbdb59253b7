import { mkdtemp, rm } from "node:fs/promises";
import { join } from "node:path";
import { Secrets } from "../../api/core.js";
import type { Pod } from "../../api/pod.js";
import { controllerOf, keyOf, type Stored, type StringMap } from "../../kube/objects.js";
import { waitForObject } from "../../kube/wait.js";
import type { Context } from "../../runtime/index.js";
import { pause } from "../../support/async.js";
import { LOOPBACK } from "../ports.js";
import type { PodRuntime } from "./kubelets.js";
import { ContainerExit, type HostedPod, podLogFile, runContainer } from "./kuberay/container.js";
import { resolveService } from "./kuberay/service-names.js";
import type { PodNetwork } from "./pod-network.js";
import type { PodState } from "./pod-status.js";
import type { StandInEnvironment } from "./stand-in.js";

const DASHBOARD = "RAY_DASHBOARD_ADDRESS";
const FIRST_RANK = "PET_MASTER_ADDR";

interface Run {
  readonly stopping: AbortController;
  state: PodState;
  exitCode?: number;
  done?: Promise<void>;
}

/** Really runs the commands of two kinds of Job: a RayJob's submitter, and one with `torchrun`'s variables. */
export class JobRuntime implements PodRuntime {
  readonly #environment: StandInEnvironment;
  readonly #network: PodNetwork;
  readonly #runs = new Map<string, Run>();

  constructor(environment: StandInEnvironment, network: PodNetwork) {
    this.#environment = environment;
    this.#network = network;
    environment.teardown.add(() => Promise.all([...this.#runs.keys()].map((key) => this.stop(key))));
  }

  async sync(pod: Stored<Pod>, { log, enqueue }: Context): Promise<PodState | undefined> {
    const isOurs = (this.#environment.ray && variableOf(pod, DASHBOARD)) || variableOf(pod, FIRST_RANK);
    if (controllerOf(pod)?.kind !== "Job" || !isOurs) return undefined;
    const known = this.#runs.get(keyOf(pod));
    if (known) return known.state;
    const run: Run = { state: "running", stopping: new AbortController() };
    this.#runs.set(keyOf(pod), run);
    const end = (state: PodState): void => {
      run.state = state;
      enqueue(keyOf(pod));
    };
    run.done = this.#run(pod, run.stopping.signal).then(
      () => end("succeeded"),
      (error: unknown) => {
        if (run.stopping.signal.aborted) return;
        if (error instanceof ContainerExit) run.exitCode = error.exitCode;
        else log.warn({ error }, "a Job's pod cannot be run");
        end("failed");
      },
    );
    return run.state;
  }

  exitCodeOf(podKey: string): number | undefined {
    return this.#runs.get(podKey)?.exitCode;
  }

  async stop(podKey: string): Promise<void> {
    const run = this.#runs.get(podKey);
    run?.stopping.abort();
    await run?.done;
    this.#runs.delete(podKey);
  }

  /** Waits for what the pod will call, as its own retries would. */
  async #addressesOf(pod: Pod, signal: AbortSignal): Promise<StringMap> {
    const dashboard = variableOf(pod, DASHBOARD);
    if (!dashboard) return { [variableOf(pod, FIRST_RANK) ?? ""]: LOOPBACK };
    for (; ; await pause(250, signal)) {
      signal.throwIfAborted();
      const local = await resolveService(this.#network, dashboard);
      if (local) return { [dashboard]: local };
    }
  }

  async #run(pod: Pod, signal: AbortSignal): Promise<void> {
    const { plane } = this.#environment;
    const addresses = await this.#addressesOf(pod, signal);
    // A kubelet holds a pod back until its Secrets exist.
    for (const { secret } of pod.spec.volumes ?? []) {
      const ref = secret && !secret.optional && { name: secret.secretName, namespace: pod.metadata.namespace };
      if (ref) await waitForObject(plane.admin.with({ signal }), Secrets, ref, Boolean, { what: "a Secret" });
    }
    const hosted: HostedPod = {
      client: plane.admin.with({ signal }),
      namespace: pod.metadata.namespace,
      spec: pod.spec,
      directory: await mkdtemp(join(plane.directory, "job-")),
      logFile: podLogFile(plane.directory, pod.metadata),
      annotations: pod.metadata.annotations,
      addresses,
    };
    try {
      for (const container of [...(pod.spec.initContainers ?? []), ...pod.spec.containers.slice(0, 1)]) {
        await runContainer(this.#environment.ray, hosted, container);
      }
    } finally {
      await rm(hosted.directory, { recursive: true, force: true });
    }
  }
}

function variableOf({ spec }: Pod, variable: string): string | undefined {
  return spec.containers[0]?.env?.find(({ name }) => name === variable)?.value;
}
