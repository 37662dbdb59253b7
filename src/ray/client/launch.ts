import { QUEUE_NAME_LABEL } from "../../api/kueue.js";
import { type RayCluster, RayClusters, RayJobs, tokenReference } from "../../api/ray.js";
import type { KubeClient } from "../../kube/client.js";
import { requireKind } from "../../kube/discovery.js";
import { ApiError, ifVisible, isConflict } from "../../kube/errors.js";
import { isDeleting, type KubeObject, type Stored } from "../../kube/objects.js";
import { InvalidInputError } from "../../support/errors.js";
import { ANNOTATIONS, hasOwnToken, leaseValue, SCOPED_LABEL } from "../conventions.js";
import { isV1beta2 } from "../wrapped.js";
import { commandFor, RayClusterError } from "./errors.js";
import { MAX_CLUSTER_NAME, type Plan, planCluster, type Queueing } from "./manifests.js";
import { findWithWrapper, type LiveAndWrapper, type Ref } from "./observe.js";
import { readOptions } from "./options.js";
import { ensureTokenSecret, newTokenSecretName, preview } from "./own-token.js";
import { discoverQueueing, impliedQueueing } from "./queueing.js";
import { replicasFor, SCALE_MANAGER, setReplicas } from "./scaling.js";
import { checkName } from "./shape.js";
import { describeCluster } from "./status.js";
import { changesBetween, optionsOf } from "./stored-options.js";
import type { RayClusterOptions, RayLaunch, RaySize } from "./types.js";
import {
  declaredIn,
  keptOptions,
  leavesOldPods,
  refuseAuthChange,
  refuseForeignWrapper,
  refuseUnlessScaling,
} from "./update.js";

/** The field manager of CodeFlare's SDK, so that either SDK can update a cluster that the other applied. */
const FIELD_MANAGER = "codeflare-sdk";

export interface WriteMode {
  /** Update the cluster if it exists. */
  readonly update?: boolean;
  /** Keep the options that the cluster has and that are not given. */
  readonly keep?: boolean | undefined;
  readonly force?: boolean | undefined;
  readonly dryRun?: boolean | undefined;
  /** Have the operator delete it unless its lease is renewed within this time. */
  readonly leaseMs?: number | undefined;
}

/** What would be written, going by the options alone. Without a namespace among them, it names none. */
export function renderCluster(input: unknown): RayLaunch {
  const options = checked(input);
  return planCluster(options, options.namespace, impliedQueueing(options)).launch;
}

export async function launchCluster(client: KubeClient, input: unknown, mode: WriteMode): Promise<RayLaunch> {
  const asked = checked(input);
  const { name, namespace = client.namespace } = asked;
  const ref = { name, namespace };
  const [held] = await Promise.all([
    findWithWrapper(client, RayClusters, ref),
    // Check for KubeRay now. Without it a wrapper would still be accepted, and could buy machines for nothing.
    requireKind(client, RayClusters),
  ]);
  await checkFree(client, held, ref, mode);
  const { live, wrapper } = held;
  const holder = wrapper ?? live;
  const before = declaredIn(held, name);
  const options = mode.keep && before && holder ? keptOptions(before, holder, asked) : asked;
  const current = queueingOf(held);
  const queueing = await discoverQueueing(client, namespace, current ? withCurrentQueueing(current, options) : options);
  const tokenSecret = await tokenSecretFor(client, planCluster(options, namespace, queueing), before);
  const plan = planCluster(options, namespace, { ...queueing, tokenSecret });
  const changesIn = (cluster: RayCluster, itsHolder: KubeObject): string[] | undefined =>
    before && holder && changesBetween(optionsOf(before, holder), optionsOf(cluster, itsHolder));

  if (wrapper && (live || (!isV1beta2(wrapper) && wrapper.status?.canrun))) {
    const changes = changesIn(clusterIn(plan), plan.object) ?? [];
    refuseUnlessScaling(changes, ref);
    if (changes.length > 0) {
      const target = { live: live ?? (await client.get(RayClusters, ref)), holder: wrapper };
      await setReplicas(client, target, clusterIn(plan).spec.workerGroupSpecs ?? [], mode.dryRun);
    }
    if (tokenSecret && !mode.dryRun) await ensureTokenSecret(client, tokenSecret, wrapper);
    return { ...plan.launch, changes };
  }
  if (!holder && (await client.find(plan.kind, plan.object))) {
    throw new ApiError(409, "AlreadyExists", `${plan.kind.kind} "${name}" already exists, and holds something else`);
  }
  if (live) refuseAuthChange(live, options, ref);
  else await dryRunWrapped(client, plan);
  const stored = await write(client, plan, mode);
  if (tokenSecret && !mode.dryRun) await ensureTokenSecret(client, tokenSecret, stored);
  if (!holder) return plan.launch;
  const after = wrapper ? clusterIn(plan) : (stored as Stored<RayCluster>);
  return { ...plan.launch, changes: changesIn(after, stored), needsRestart: leavesOldPods(live, after) };
}

/** Sets the size of a cluster that runs, or of one that a wrapper has yet to make. */
export async function scaleCluster(client: KubeClient, ref: Ref, size: RaySize): Promise<void> {
  const held = await findWithWrapper(client, RayClusters, ref);
  const { live, wrapper } = held;
  const cluster = live ?? declaredIn(held, ref.name);
  if (!cluster) throw new RayClusterError(describeCluster({}, ref));
  const wanted = replicasFor(cluster, size);
  if (live) return setReplicas(client, { live, holder: wrapper ?? live }, [wanted]);

  const { workerGroups } = optionsOf(cluster, cluster);
  const range = cluster.spec.enableInTreeAutoscaling && {
    minWorkers: wanted.minReplicas,
    maxWorkers: wanted.maxReplicas,
  };
  const counts = { numWorkers: wanted.replicas, ...range };
  const groups = workerGroups?.map((group) => (group.name === wanted.groupName ? { ...group, ...counts } : group));
  await launchCluster(
    client,
    { ...ref, ...(groups ? { workerGroups: groups } : counts) },
    { update: true, keep: true },
  );
}

async function checkFree(client: KubeClient, held: LiveAndWrapper, ref: Ref, { update }: WriteMode): Promise<void> {
  const { name, namespace } = ref;
  const holder = held.wrapper ?? held.live;
  if (!holder) return refuseRayJobName(client, ref);
  if (isDeleting(holder)) {
    const message = `Ray cluster "${name}" is still going down in namespace ${namespace}`;
    throw new ApiError(409, "AlreadyExists", message, "Try again in a moment.");
  }
  if (update) return refuseForeignWrapper(held, ref);
  const hint = `See it with: ${commandFor("ray status", ref)}\nTo change it, use apply in place of up.`;
  throw new ApiError(409, "AlreadyExists", `Ray cluster "${name}" already exists in namespace ${namespace}`, hint);
}

/**
 * Uses server-side apply even for a new object, because fields that were set by a create would conflict with the next
 * apply.
 */
async function write(client: KubeClient, plan: Plan, mode: WriteMode): Promise<Stored<KubeObject>> {
  const { force = false, dryRun } = mode;
  const object = mode.leaseMs === undefined ? plan.object : withLease(plan.object, mode.leaseMs);
  try {
    return await client.apply(plan.kind, object, { fieldManager: FIELD_MANAGER, force, dryRun });
  } catch (error) {
    if (!isConflict(error) || !(error instanceof ApiError)) throw error;
    const rivals = [...error.message.matchAll(/conflicts? with "([^"]*)"/g)].map(([, manager]) => manager);
    const onlyScaled = !force && rivals.length > 0 && rivals.every((manager) => manager === SCALE_MANAGER);
    if (onlyScaled) return write(client, plan, { ...mode, force: true });
    throw new ApiError(409, error.reason, error.message, "Someone else set those fields. Take them over with --force.");
  }
}

function withLease(object: KubeObject, leaseMs: number): KubeObject {
  const labels = { ...object.metadata.labels, [SCOPED_LABEL]: "true" };
  const annotations = { ...object.metadata.annotations, [ANNOTATIONS.lease]: leaseValue(leaseMs) };
  return { ...object, metadata: { ...object.metadata, labels, annotations } };
}

function clusterIn(plan: Plan): RayCluster {
  return (plan.held ?? plan).object as KubeObject as RayCluster;
}

/** The Secret that we must provide, if token auth is wanted and the cluster's KubeRay would drop the request for it. */
async function tokenSecretFor(
  client: KubeClient,
  plan: Plan,
  before: RayCluster | undefined,
): Promise<string | undefined> {
  const cluster = clusterIn(plan);
  if (!cluster.spec.authOptions) return undefined;
  if (before && hasOwnToken(before.spec)) return tokenReference(before).name;
  // A stored cluster that kept `authOptions` proves that KubeRay supports them. One inside a wrapper, which has no uid,
  // proves nothing.
  if (before?.metadata.uid && before.spec.authOptions) return undefined;
  const { spec } = await preview(client, RayClusters, cluster);
  return spec.authOptions ? undefined : newTokenSecretName(cluster.metadata.name);
}

/** Refuses a name that a RayJob has, because KubeRay would give both the same Service, `NAME-head-svc`. */
async function refuseRayJobName(client: KubeClient, ref: Ref): Promise<void> {
  const { live, wrapper } = (await ifVisible(findWithWrapper(client, RayJobs, ref))) ?? {};
  if (!(live ? live.spec.rayClusterSpec : wrapper)) return;
  const message = `RayJob "${ref.name}" exists, and would take the Service of a cluster of the same name`;
  throw new ApiError(409, "AlreadyExists", message, `Choose another name, or: ${commandFor("rayjob delete", ref)}`);
}

/**
 * Checks the wrapped object with a dry run. Otherwise the API server would first see it after its machines were bought.
 */
export async function dryRunWrapped(client: KubeClient, { held }: Plan): Promise<void> {
  if (held) await client.create(held.kind, held.object, { dryRun: true });
}

function checked(input: unknown): RayClusterOptions {
  const { name, ...options } = readOptions(input, "cluster options");
  checkName(name, MAX_CLUSTER_NAME);
  return { ...options, name };
}

function queueingOf({ wrapper, live }: LiveAndWrapper): Queueing | undefined {
  const holder = wrapper ?? live;
  if (!holder) return undefined;
  const queue = holder.metadata.labels?.[QUEUE_NAME_LABEL];
  return { queue, wrapper: wrapper && (isV1beta2(wrapper) ? "v1beta2" : "v1beta1") };
}

/** An existing cluster keeps its queue and its wrapper, even if the namespace's defaults have changed since. */
function withCurrentQueueing({ wrapper, queue }: Queueing, options: RayClusterOptions): RayClusterOptions {
  const via = wrapper ? "appwrapper" : queue ? "kueue" : "plain";
  if ((options.via ?? via) !== via) {
    throw new InvalidInputError(`via: "${options.name}" was started via ${via}; take it down to change that`);
  }
  return { ...options, via, localQueue: options.localQueue ?? queue };
}
