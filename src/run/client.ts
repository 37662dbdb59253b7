// The SDK's client for runs. Work that needs a heavy library is loaded when it is first used.
import { type AppWrapper, AppWrappers } from "../api/appwrapper.js";
import { JOB_LABEL, jobLog } from "../api/job-log.js";
import { Pods } from "../api/pod.js";
import { RUN_LABEL } from "../api/run.js";
import { Jobs } from "../api/workloads.js";
import type { KubeClient } from "../kube/client.js";
import { followCollections, readCollections, type Sources } from "../kube/collections.js";
import { ApiError } from "../kube/errors.js";
import { byName, withLabels } from "../kube/selector.js";
import type { Ref } from "../ray/client/observe.js";
import type { Quoter } from "../ray/client.js";
import { InvalidInputError, SlipwayError } from "../support/errors.js";
import { describeRun, hasRankStarted, type RunObjects } from "./status.js";
import type { RunCallOptions, RunLaunch, RunStatus, Runs } from "./types.js";

interface ObservedRun {
  readonly wrapper: AppWrapper;
  readonly objects: RunObjects;
  readonly status: RunStatus;
}

export function createRuns(connection: KubeClient, quoter: Quoter): Runs {
  const scoped = (name: string, options?: RunCallOptions): [KubeClient, Ref] => [
    connection.with({ signal: options?.signal }),
    { name, namespace: options?.namespace ?? connection.namespace },
  ];
  return {
    async start(run, { dryRun, signal } = {}): Promise<RunLaunch> {
      const { launchRun } = await import("./launch.js");
      const launch = await launchRun(connection.with({ signal }), run, dryRun);
      if (!run.machineTypes) return launch;
      // The run exists by now, so a price that cannot be had must not look like a failure to start it.
      return { ...launch, quote: await quoter(launch.manifest, { signal }).catch(() => undefined) };
    },
    status: async (name, options) => (await readRun(...scoped(name, options))).status,
    async list(options): Promise<RunStatus[]> {
      const [client, { namespace }] = scoped("", options);
      const objects = await readCollections<RunObjects>(client, sourcesOf({ namespace }, options?.selector));
      return (objects.wrappers ?? []).map((wrapper) => describeRun(wrapper, objects));
    },
    async *progress(name, options): AsyncGenerator<RunStatus> {
      let last: RunStatus | undefined;
      for await (const { status } of watchRun(...scoped(name, options))) {
        if (status.state !== last?.state || status.message !== last.message) yield status;
        last = status;
      }
    },
    async *logs(name, options = {}): AsyncGenerator<string> {
      const [client, ref] = scoped(name, options);
      const { rank = 0 } = options;
      const { nodes } = (await readRun(client, ref)).status;
      if (!Number.isInteger(rank) || rank < 0 || rank >= nodes) {
        throw new InvalidInputError(`rank: run "${name}" has the ranks 0 to ${nodes - 1}`);
      }
      for await (const { wrapper, objects } of options.follow ? watchRun(client, ref) : []) {
        if (hasRankStarted(wrapper, rank, objects)) break;
      }
      if (yield* jobLog(client, ref, { index: rank, follow: options.follow })) return;
      const { ended, message } = (await readRun(client, ref)).status;
      throw new SlipwayError(`run "${name}" has no log of rank ${rank}${ended ? "" : " yet"}: ${message}`, {
        hint: ended ? undefined : `Wait for it with: slipway run logs ${name} --follow -n ${ref.namespace}`,
      });
    },
    async stop(name, options): Promise<boolean> {
      const [client, ref] = scoped(name, options);
      const wrapper = await client.find(AppWrappers, ref);
      return wrapper?.metadata.labels?.[RUN_LABEL] !== undefined && client.delete(AppWrappers, wrapper);
    },
  };
}

function sourcesOf({ name, namespace }: Partial<Ref>, selector?: string): Sources<RunObjects> {
  const fieldSelector = name && byName(name);
  const labelSelector = [RUN_LABEL, selector].filter(Boolean).join(",");
  const ofPods = name ? withLabels({ [JOB_LABEL]: name }) : RUN_LABEL;
  return {
    wrappers: { kinds: [AppWrappers], options: { namespace, fieldSelector, labelSelector }, required: true },
    jobs: { kinds: [Jobs], options: { namespace, fieldSelector, labelSelector: RUN_LABEL }, required: true },
    pods: { kinds: [Pods], options: { namespace, labelSelector: ofPods } },
  };
}

function observedRun(objects: RunObjects): ObservedRun | undefined {
  const [wrapper] = objects.wrappers ?? [];
  return wrapper && { wrapper, objects, status: describeRun(wrapper, objects) };
}

async function readRun(client: KubeClient, ref: Ref): Promise<ObservedRun> {
  const found = observedRun(await readCollections<RunObjects>(client, sourcesOf(ref)));
  if (found) return found;
  const hint = `List them with: slipway run list -n ${ref.namespace}`;
  throw new ApiError(404, "NotFound", `there is no run "${ref.name}" in namespace ${ref.namespace}`, hint);
}

/** Yields the run now and after each change, until it ends. */
async function* watchRun(client: KubeClient, ref: Ref): AsyncGenerator<ObservedRun> {
  for await (const objects of followCollections<RunObjects>(client, sourcesOf(ref))) {
    const watched = observedRun(objects);
    // The wrapper's watch may report the end before the Job's does, so an end is confirmed by a fresh read.
    const current = watched && !watched.status.ended ? watched : await readRun(client, ref);
    yield current;
    if (current.status.ended) return;
  }
}
