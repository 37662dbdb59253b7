// The loop around `allocate`: observe, plan, record, report. It is one loop over all owners, since limits are shared.
import { WRAPPER_LABEL } from "../../api/appwrapper.js";
import { type KueueKinds, KueueV1beta1, KueueV1beta2 } from "../../api/kueue.js";
import { MachineCatalogs } from "../../api/machine-catalog.js";
import { MachineClaims } from "../../api/machine-claim.js";
import { grantName, type MachineGrant, MachineGrants } from "../../api/machine-grant.js";
import { isAlreadyExists, isConflict, isNotFound, staleCacheError } from "../../kube/errors.js";
import { keyOf, type Stored } from "../../kube/objects.js";
import { ItemViews } from "../../placement/item-state.js";
import { type Context, type Controller, type Result, requeueAfter, type Trigger, watch } from "../../runtime/index.js";
import { mapConcurrently, timeSlicer, whenAborted } from "../../support/async.js";
import { runStepsSliced } from "../../support/steps.js";
import { REMOTE_CATALOG } from "../backends/backend.js";
import type { Backends } from "../backends/backends.js";
import { InstaScaleConfigs } from "../instascale.js";
import { activationController } from "../owners/admission-check.js";
import { GROUP_VIEWS } from "../owners/groups.js";
import { OWNER_KINDS } from "../owners/table.js";
import { Wrappers } from "../owners/wrapper.js";
import { allocateInSteps } from "../plan/allocate.js";
import type { Outcome } from "../plan/outcome.js";
import type { Snapshot } from "../plan/snapshot.js";
import type { CapacitySettings } from "../settings.js";
import { switchedOn } from "../switches.js";
import { PageView } from "../usage/ledger.js";
import { claimsByNode, DaemonSetView, NamespaceView, NodeView, PodView, StandingView } from "../views.js";
import type { GpuActivity } from "./gpu-activity.js";
import { type Observation, Observer } from "./observe.js";
import { annotate, changeClaim, changedSummary, dropFinalizers, record } from "./record.js";
import type { Reports } from "./reports.js";

const PASS = "all";
const CONCURRENCY = 8;
/** The most summaries that one pass writes. The rest wait for the next, so that a long queue never delays a release. */
const MAX_SUMMARIES = 32;
const RETRY_MS = 1000;
const STALE_RETRY_MS = 50;
/** Machines must go back even if someone has deleted these CRDs. */
const RECORDS = [MachineCatalogs, PageView];

/**
 * One allocator controller for each version of Kueue's API. Exactly one is active, whether or not the cluster has
 * Kueue.
 */
export function allocatorControllers(
  settings: () => CapacitySettings,
  { backends, gpus, reports }: { backends: Backends; gpus: GpuActivity; reports: Reports },
): Controller[] {
  const observer = new Observer(settings, backends, gpus);
  let last: Promise<unknown> = Promise.resolve();
  const forVersion = (name: string, kueue: KueueKinds, when: Pick<Controller, "requires" | "unless">): Controller[] => {
    const optional = [
      ...switchedOn(OWNER_KINDS, settings()).flatMap(({ views }) => views(kueue)),
      ...backends.definitions.flatMap(({ sourceViews }) => sourceViews),
      ...GROUP_VIEWS,
    ];
    const always = [
      MachineGrants,
      MachineClaims,
      MachineCatalogs,
      InstaScaleConfigs,
      NamespaceView,
      DaemonSetView,
      ...optional,
    ];
    const loop: Controller = {
      ...when,
      name,
      concurrency: 1,
      backoff: { firstMs: 5, maxMs: 30_000 },
      optional: [...optional.filter((kind) => !when.requires?.includes(kind)), ...ItemViews, StandingView, ...RECORDS],
      reads: [PageView, StandingView],
      triggers: [...always.map((view) => ({ view, keys: () => [PASS] })), ...HELD_ONLY],
      allKeys: () => [PASS],
      background({ enqueue, signal }): Promise<void> {
        backends.changes.addEventListener("sources", () => enqueue(PASS), { signal });
        gpus.addEventListener("change", () => enqueue(PASS), { signal });
        return whenAborted(signal);
      },
      reconcile(_key, context): Promise<Result> {
        // Passes must not overlap. When Kueue is upgraded, one allocator starts while the other finishes its last pass.
        const run = async (): Promise<Result> => {
          const observation = await observer.observe(kueue, context);
          reports.update(observation.snapshot);
          return pass(observation, context);
        };
        const next = last.then(run, run);
        last = next;
        return next;
      },
    };
    return [loop, activationController(kueue, when)];
  };
  return [
    ...forVersion("capacity", KueueV1beta1, { unless: [KueueV1beta2.Workloads] }),
    ...forVersion("capacity-with-kueue", KueueV1beta2, { requires: [KueueV1beta2.Workloads] }),
  ];
}

/** Triggers that start a pass only for Nodes, pods and items that concern bought machines. Most do not. */
const HELD_ONLY: readonly Trigger[] = [
  watch(NodeView, ({ metadata }, cache) => (cache.lookup(claimsByNode, metadata.name).length > 0 ? [PASS] : [])),
  watch(PodView, ({ pin, node = "" }, cache) => (pin || cache.lookup(claimsByNode, node).length > 0 ? [PASS] : [])),
  ...ItemViews.map((items) =>
    watch(items, ({ metadata: { labels, namespace } }, cache) =>
      cache.get(Wrappers, { name: labels?.[WRAPPER_LABEL] ?? "", namespace }) ? [PASS] : [],
    ),
  ),
];

async function pass({ snapshot, owners }: Observation, context: Context): Promise<Result> {
  const yieldIfDue = timeSlicer(context.signal);
  const plan = await runStepsSliced(allocateInSteps(snapshot, context.now()), yieldIfDue);
  const ownerOf = new Map(owners.map((owner) => [owner.need.owner.uid, owner]));
  const grants = new Map(snapshot.grants.map((grant) => [grant.metadata.name, grant as Stored<MachineGrant>]));
  const delays = [plan.dueAt - context.now()];
  let verified: Promise<void> | undefined;
  let summaries = 0;

  const carryOut = async (outcome: Outcome): Promise<void> => {
    const { uid } = outcome.owner;
    const owner = ownerOf.get(uid);
    if (outcome.purchases.length > 0) {
      verified ??= verifyClaims(snapshot, context);
      await verified;
    }
    await record(outcome, { owner, snapshot, stored: grants.get(grantName(uid)) }, context);
    if (snapshot.unknown.has(uid)) delays.push(REMOTE_CATALOG.failureMs);
    if (!owner) return;
    // What OCM or a management cluster offers can change with no event in this cluster, so it is polled.
    if (outcome.summary?.reason === "BackendError") delays.push(REMOTE_CATALOG.failureMs);
    if (outcome.summary?.phase === "Failed" && owner.need.stage !== "ended") delays.push(REMOTE_CATALOG.ms);
    await owner.answer?.(outcome, context);
    const change = changedSummary(owner, outcome);
    if (change && !outcome.grant && summaries++ >= MAX_SUMMARIES) delays.push(0);
    else if (change) await annotate(owner, change.summary, context);
    await dropFinalizers(owner, outcome, snapshot, context);
  };

  // A failure with one owner is retried later, and does not stop the work on the others.
  const retryLater =
    (subject: string) =>
    (error: unknown): void => {
      context.signal.throwIfAborted();
      const stale = isConflict(error) || isAlreadyExists(error);
      delays.push(stale ? STALE_RETRY_MS : RETRY_MS);
      const level = stale || isNotFound(error) ? "debug" : "error";
      context.log[level]({ error, subject }, "cannot record what becomes of some machines; retrying");
    };
  await mapConcurrently(plan.outcomes, CONCURRENCY, async (outcome) => {
    await yieldIfDue();
    await carryOut(outcome).catch(retryLater(keyOf(outcome.owner)));
  });
  for (const change of plan.spares) await changeClaim(change, context).catch(retryLater(change.claim.metadata.name));
  const soonest = delays.reduce((a, b) => Math.min(a, b));
  return Number.isFinite(soonest) ? requeueAfter(soonest) : undefined;
}

/**
 * Checks the cached claims against the API server before a purchase. A claim whose creation seemed to fail may exist
 * all the same, and would not be counted against the limits.
 */
async function verifyClaims({ claims }: Snapshot, { client }: Context): Promise<void> {
  const known = new Set(claims.map(({ metadata }) => metadata.uid));
  const live = await client.list(MachineClaims, { metadataOnly: true });
  if (live.some(({ metadata }) => !known.has(metadata.uid))) throw staleCacheError("claims");
}
