// Drives each grant through its backend, from the grant alone.
import { Nodes } from "../api/core.js";
import {
  currentStatus,
  type GrantPool,
  type GrantSpec,
  type GrantStatus,
  grantName,
  isEnding,
  isHolding,
  MACHINES_FINALIZER,
  type MachineGrant,
  MachineGrants,
  OWNER_LABEL,
} from "../api/machine-grant.js";
import { isConflict } from "../kube/errors.js";
import { refOf, type Stored } from "../kube/objects.js";
import { timestamp } from "../kube/time.js";
import { counted } from "../placement/shortfall.js";
import {
  type CacheReader,
  type Context,
  type Controller,
  defineController,
  index,
  type ObjectContext,
  type Result,
  requeueAfter,
  requeueAt,
  watch,
} from "../runtime/index.js";
import { MAX_TIMER_MS, mapConcurrently } from "../support/async.js";
import { sum } from "../support/collections.js";
import { formatDuration } from "../support/duration.js";
import { messageOf } from "../support/errors.js";
import { containsJson } from "../support/json.js";
import type { Backend, PoolState } from "./backends/backend.js";
import type { Backends } from "./backends/registry.js";
import { bootTaint, poolLabels } from "./backends/sets.js";
import { OcmSecrets } from "./instascale.js";
import type { CapacitySettings } from "./settings.js";
import { ClusterMachineView, MachineDeploymentView, MachineSetView, MachineView, NodeView } from "./views.js";

type Grant = Stored<MachineGrant>;
type Step = ObjectContext<MachineGrant>;

const grantsBySet = index(MachineGrants, ({ spec }) => spec.pools.map(({ name }) => name));
const grantsByNode = index(
  MachineGrants,
  ({ status }) => status?.pools.flatMap(({ machines }) => machines.map(({ node }) => node)) ?? [],
);

export function driverController(settings: () => CapacitySettings, backends: Backends): Controller {
  const backendOf = async (grant: Grant, context: Context): Promise<Backend> => {
    const { backend, pools } = grant.spec;
    if (backend.kubeconfig) await backends.follow(backend.kubeconfig, refOf(pools[0]?.source ?? "").namespace);
    return backends.of(backend, context, (reason, message) => context.events.warning(grant, reason, message));
  };
  const giveBack = async (grant: Grant, context: Step): Promise<Result> =>
    isHolding(grant) ? release(grant, await backendOf(grant, context), settings().releaseTimeout, context) : undefined;
  const usersOf = (set: string | undefined, cache: CacheReader): Grant[] => cache.lookup(grantsBySet, set ?? "");

  return defineController(MachineGrants, {
    name: "machine-grant",
    backoff: { firstMs: 50, maxMs: 30_000 },
    optional: [MachineSetView, MachineView, MachineDeploymentView, ClusterMachineView],
    watches: [
      watch(MachineSetView, ({ metadata }, cache) => usersOf(metadata.name, cache)),
      watch(MachineDeploymentView, ({ metadata }, cache) => usersOf(metadata.name, cache)),
      watch(MachineView, ({ set }, cache) => usersOf(set, cache)),
      watch(ClusterMachineView, ({ set }, cache) => usersOf(set, cache)),
      watch(OcmSecrets, (_, cache) => cache.list(MachineGrants)),
      watch(NodeView, ({ metadata: { name, labels } }, cache) => [
        labels?.[OWNER_LABEL] && grantName(labels[OWNER_LABEL]),
        ...cache.lookup(grantsByNode, name),
      ]),
    ],
    background: ({ signal, cache, enqueue }) =>
      backends.listen(signal, (set) => {
        for (const { metadata } of set ? usersOf(set, cache) : cache.list(MachineGrants)) enqueue(metadata.name);
      }),
    finalizer: { name: MACHINES_FINALIZER, cleanup: giveBack },
    reconcile: async (grant, context) =>
      grant.spec.release ? giveBack(grant, context) : acquire(grant, await backendOf(grant, context), context),
    async onError(grant, error, { setStatus }) {
      const status = currentStatus(grant) ?? { attempt: grant.spec.attempt, phase: "Provisioning", pools: [] };
      const phase = isEnding(grant) && isHolding(grant) ? "Releasing" : status.phase;
      await setStatus({ ...status, phase, reason: "BackendError", message: messageOf(error) }).catch(
        (second: unknown) => {
          if (!isConflict(second)) throw second;
        },
      );
    },
  });
}

async function acquire(grant: Grant, backend: Backend, context: Step): Promise<Result> {
  const { spec } = grant;
  const readyAt = currentStatus(grant)?.readyAt;
  const states: PoolState[] = [];
  const pools: GrantStatus["pools"] = [];
  for (const pool of spec.pools) {
    const state = await backend.acquire(spec, pool, { replace: readyAt !== undefined });
    const joined = await mapConcurrently(state.machines, 8, ({ node }) => enlist(node, spec, pool, context));
    states.push(state);
    pools.push({
      id: pool.id,
      ready: Math.min(pool.count, joined.filter(Boolean).length),
      machines: [...state.machines],
      failure: state.failure,
    });
  }
  const [ready, wanted] = [sum(pools.map((pool) => pool.ready)), sum(spec.pools.map(({ count }) => count))];
  // InstaScale may have labelled fewer Machines than it claims.
  const complete =
    ready === wanted || (spec.adopted && pools.every((pool) => pool.ready > 0 && pool.ready === pool.machines.length));
  const note = states.find((state) => state.note)?.note;
  await context.setStatus({
    attempt: spec.attempt,
    // A machine that is lost later is replaced. It never takes the rest with it.
    phase: complete || readyAt ? "Ready" : "Provisioning",
    reason: note?.reason ?? (complete ? "MachinesReady" : "Booting"),
    message: `${ready} of ${counted(wanted, "machine")} ready. ${note?.message ?? ""}`.trim(),
    readyAt: readyAt ?? (complete ? timestamp() : undefined),
    pools,
  });
  return requeueAt(...states.map(({ pollMs }) => pollMs && Date.now() + pollMs));
}

/** Marks a Node as the owner's, and says whether it counts: GPUs can appear minutes after it is Ready. */
async function enlist(
  name: string | undefined,
  spec: GrantSpec,
  pool: GrantPool,
  { cache, client }: Context,
): Promise<boolean> {
  const node = name ? cache.get(NodeView, name) : undefined;
  const present = node?.metadata.labels ?? {};
  if (!node || (present[OWNER_LABEL] ?? spec.owner.uid) !== spec.owner.uid) return false;
  const counts = node.ready && pool.resources.every((resource) => node.resources.includes(resource));
  const labels = { ...spec.nodeLabels, ...present, ...poolLabels(spec, pool) };
  const taint = { ...bootTaint(spec), ...(counts && { effect: "NoSchedule" }) };
  // Pods that MCAD started tolerate nothing, and their replacements must still get on.
  const tainted = spec.adopted || node.taints.some(({ key, effect }) => key === taint.key && effect === taint.effect);
  if (!tainted || !containsJson(present, labels)) {
    const metadata = { resourceVersion: node.metadata.resourceVersion, labels };
    await client.patch(Nodes, node, { metadata, spec: tainted ? undefined : { taints: [...node.taints, taint] } });
  }
  return counts;
}

async function release(
  grant: Grant,
  backend: Backend,
  timeoutMs: number,
  { setStatus, events }: Step,
): Promise<Result> {
  const { spec, metadata } = grant;
  // One pool that cannot be released must not keep the others running.
  const outcomes = await Promise.allSettled(
    spec.pools.map(async (pool) => ({ id: pool.id, ...(await backend.release(spec, pool)) })),
  );
  const states = outcomes.map((outcome) => {
    if (outcome.status === "rejected") throw outcome.reason;
    return outcome.value;
  });
  const gone = states.every(({ progress }) => progress === "gone");
  const overdueAt = Date.parse(spec.release?.at ?? metadata.deletionTimestamp ?? "") + timeoutMs;
  const left = states.flatMap(({ machines }) => machines.map(({ name }) => name)).join(", ");
  const note = states.find((state) => state.note)?.note;
  const overdue = !gone &&
    Date.now() >= overdueAt && {
      reason: "ReleaseOverdue",
      message: `Not gone after ${formatDuration(timeoutMs)}: ${left || spec.pools.map(({ name }) => name).join(", ")}. ${note?.message ?? "A pod may be blocking a drain."}`,
    };
  const { reason, message } = overdue ||
    note ||
    spec.release || { reason: "NotNeeded", message: "The workload no longer needs its machines." };
  if (overdue && grant.status?.reason !== reason) events.warning(grant, reason, message);
  await setStatus({
    attempt: spec.attempt,
    phase: gone ? "Released" : "Releasing",
    reason,
    message,
    releaseAccepted: states.every(({ progress }) => progress !== "blocked"),
    pools: states.map(({ id, machines }) => ({ id, ready: 0, machines: [...machines] })),
  });
  if (gone) return undefined;
  return requeueAfter(
    Math.min(overdue ? MAX_TIMER_MS : overdueAt - Date.now(), ...states.flatMap(({ pollMs }) => pollMs ?? [])),
  );
}
