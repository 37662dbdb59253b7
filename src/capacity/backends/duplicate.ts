// Gives a pool a copy of its source set. All Machines of the copy are the pool's, so a release cannot take another's.
import { INSTANCE_TYPE_LABEL } from "../../api/cluster-api.js";
import { type GrantPool, type GrantSpec, OWNER_LABEL } from "../../api/machine-grant.js";
import { ApiError } from "../../kube/errors.js";
import { isDeleting, refOf, type StringMap } from "../../kube/objects.js";
import type { PoolState, ReleaseState } from "./backend.js";
import type { Dialect, ScalableSet } from "./dialects.js";
import { bootTaint, machinesOf, poolLabels, type SetAccess, setRef, stateOf, tend } from "./sets.js";

/** Label on a set that InstaScale copied: `<name>-<namespace>` of the wrapper. */
export const INSTASCALE_CLONE_LABEL = "instascale.codeflare.dev-aw";

/** Keys by which an autoscaler, a ClusterClass, a GitOps tool or we ourselves would take the copy for its source. */
const NOT_INHERITED =
  /autoscaler-node-group-|^autoscaling\.openshift\.io\/|^topology\.cluster\.x-k8s\.io\/|^machinedeployment\.clusters\.|^kubectl\.|^argocd\.|^app\.kubernetes\.io\/(instance|managed-by)$|fluxcd\.io\/|^hive\.openshift\.io\/|^instascale\.|^slipway\.dev\//;

export function cloneOf(dialect: Dialect, source: ScalableSet, grant: GrantSpec, pool: GrantPool): ScalableSet {
  const inherited = (map: StringMap = {}): StringMap =>
    Object.fromEntries(Object.entries(map).filter(([key]) => !NOT_INHERITED.test(key)));
  const ours = poolLabels(grant, pool);
  const member = { [dialect.memberLabel]: pool.name };
  const { selector, template } = source.spec;
  const type = source.metadata.labels?.[INSTANCE_TYPE_LABEL];
  return {
    metadata: {
      ...setRef(pool),
      labels: { ...inherited(source.metadata.labels), ...ours, ...(type && { [INSTANCE_TYPE_LABEL]: type }) },
      annotations: inherited(source.metadata.annotations),
    },
    spec: {
      ...source.spec,
      replicas: pool.count,
      selector: { matchLabels: { ...inherited(selector.matchLabels), ...member } },
      template: {
        metadata: { ...template.metadata, labels: { ...inherited(template.metadata?.labels), ...member, ...ours } },
        spec: dialect.marked(template.spec, ours, [bootTaint(grant)]),
      },
    },
  };
}

export async function acquireCopy(
  access: SetAccess,
  grant: GrantSpec,
  pool: GrantPool,
  replace: boolean,
): Promise<PoolState> {
  const { client, dialect } = access;
  const failed = (failure: string): PoolState => ({ machines: [], failure });
  const set = await client.find(dialect.sets, setRef(pool));
  if (!set) {
    // Machines of a copy that someone deleted still count against the limit.
    if ((await machinesOf(access, setRef(pool))).length > 0) return { machines: [] };
    const source = await client.find(dialect.sets, refOf(pool.source));
    if (!source) return failed(`${dialect.sets.kind} ${pool.source} no longer exists`);
    try {
      await client.create(dialect.sets, cloneOf(dialect, source, grant, pool));
      return { machines: [] };
    } catch (error) {
      if (error instanceof ApiError && [400, 422].includes(error.status)) return failed(error.message);
      throw error;
    }
  }
  if (!belongsTo(set, grant)) return failed(`${dialect.sets.kind} ${pool.name} belongs to someone else`);
  if (isDeleting(set)) return { machines: [] };
  if (set.spec.replicas !== pool.count || !set.metadata.labels?.[OWNER_LABEL]) {
    const metadata = { resourceVersion: set.metadata.resourceVersion, labels: poolLabels(grant, pool) };
    await client.patch(dialect.sets, set, { metadata, spec: { replicas: pool.count } });
  }
  return tend(access, await machinesOf(access, setRef(pool), set), replace);
}

export async function releaseCopy(access: SetAccess, grant: GrantSpec, pool: GrantPool): Promise<ReleaseState> {
  const { client, dialect } = access;
  const set = await client.find(dialect.sets, setRef(pool));
  if (set && !belongsTo(set, grant)) return { machines: [], progress: "gone" };
  // In the foreground, the set outlasts its Machines, so none can be created behind our back.
  if (set && !isDeleting(set)) await client.delete(dialect.sets, set, { propagationPolicy: "Foreground" });
  const machines = await machinesOf(access, setRef(pool), set);
  return { machines: stateOf(access, machines).machines, progress: set || machines.length > 0 ? "accepted" : "gone" };
}

function belongsTo({ metadata: { labels = {} } }: ScalableSet, { owner, adopted }: GrantSpec): boolean {
  if (labels[OWNER_LABEL]) return labels[OWNER_LABEL] === owner.uid;
  return adopted === true && labels[INSTASCALE_CLONE_LABEL] === `${owner.name}-${owner.namespace}`;
}
