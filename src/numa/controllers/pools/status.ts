import type { NumaResourcesOperator } from "../../../api/numa.js";
import type { DaemonSet } from "../../../api/workloads.js";
import { findCondition } from "../../../kube/conditions.js";
import type { StatusReport } from "../../../runtime/index.js";
import { conditionsOf, type Platform, type State } from "../common.js";
import { objectName } from "./objects.js";
import { machineConfigName, type Pool } from "./resolve.js";

export interface PoolProgress {
  readonly pool: Pool;
  readonly settled: boolean;
  readonly daemonSet: DaemonSet | undefined;
  /** How many nodes the pool has. */
  readonly nodes: number;
}

export interface Progress {
  readonly namespace: string;
  readonly platform: Platform;
  readonly pools: readonly PoolProgress[];
  readonly forwardPoolConditions: boolean;
  /** Why DaemonSets may never become ready. */
  readonly obstacles: readonly string[];
}

/**
 * Whether the pool's nodes have the SELinux policy that its exporter expects. `keeps` is true if its old MachineConfig
 * stays.
 */
export function isSettled({ name, customPolicy, machineConfigPool }: Pool, keeps: boolean): boolean {
  if (!machineConfigPool || machineConfigPool.spec?.paused || (keeps && !customPolicy)) return true;
  const { configuration, conditions } = machineConfigPool.status ?? {};
  const installed = configuration?.source?.some((source) => source.name === machineConfigName(name)) ?? false;
  return installed === customPolicy && findCondition(conditions, "Updated")?.status !== "False";
}

export function isReady(daemonSet: DaemonSet | undefined): boolean {
  const { observedGeneration, numberReady = 0, desiredNumberScheduled = 0 } = daemonSet?.status ?? {};
  return (
    daemonSet !== undefined &&
    observedGeneration === daemonSet.metadata.generation &&
    numberReady === desiredNumberScheduled
  );
}

/**
 * How many of the pool's nodes the DaemonSet does not tolerate. It does not count those itself, so it can be ready with
 * no pod at all.
 */
function untolerated({ daemonSet, nodes }: PoolProgress): number {
  return Math.max(0, nodes - (daemonSet?.status?.desiredNumberScheduled ?? 0));
}

export function statusFor({
  namespace,
  platform,
  pools,
  forwardPoolConditions,
  obstacles,
}: Progress): StatusReport<NumaResourcesOperator> {
  const namesOf = (chosen: readonly PoolProgress[]): string => chosen.map(({ pool }) => pool.name).join(", ");
  const refOf = ({ pool }: PoolProgress): { namespace: string; name: string } => ({
    namespace,
    name: objectName(pool.name),
  });
  const unsettled = pools.filter(({ settled }) => !settled);
  const unready = pools.filter(({ daemonSet }) => !isReady(daemonSet));
  const gaps = pools.filter((entry) => !unready.includes(entry) && untolerated(entry) > 0);
  const bare = gaps.filter((entry) => untolerated(entry) === entry.nodes);
  const gapMessage = gaps
    .map(
      (entry) =>
        `Pool ${entry.pool.name} has no exporter on ${untolerated(entry)} of ${entry.nodes} nodes: add their taints to its config.tolerations`,
    )
    .join(". ");
  const daemonsets = pools.filter((pool) => !unready.includes(pool) && !bare.includes(pool)).map(refOf);
  const paused = pools.filter(({ pool }) => pool.machineConfigPool?.spec?.paused);

  let state: State = { type: "Available", message: gapMessage };
  if (unsettled.length > 0) {
    state = {
      type: "Progressing",
      reason: "MachineConfigPoolIsUpdating",
      message: `Waiting for MachineConfigPool ${namesOf(unsettled)}`,
    };
  } else if (unready.length > 0) {
    const message = [`Waiting for the exporter in pool ${namesOf(unready)}`, ...obstacles].join(". ");
    state = { type: "Progressing", reason: "DaemonSetIsUpdating", message };
  } else if (bare.length > 0) {
    state = { type: "Degraded", reason: "NodesNotTolerated", message: gapMessage };
  }
  const pausedCondition = {
    type: "MachineConfigPoolPaused",
    status: paused.length > 0 ? "True" : "False",
    reason: "MachineConfigPoolPaused",
    message: paused.length > 0 ? `Paused: ${namesOf(paused)}` : "",
  } as const;
  const related = [
    { group: "", resource: "namespaces", name: namespace },
    { group: "machineconfiguration.openshift.io", resource: "kubeletconfigs", name: "" },
    { group: "machineconfiguration.openshift.io", resource: "machineconfigs", name: "" },
    { group: "topology.node.k8s.io", resource: "noderesourcetopologies", name: "" },
    ...daemonsets.map((ref) => ({ group: "apps", resource: "daemonsets", ...ref })),
  ];
  const machineconfigpools = pools.map(({ pool: { name, config, machineConfigPool } }) => ({
    name,
    config: unsettled.length === 0 ? config : undefined,
    conditions: forwardPoolConditions ? machineConfigPool?.status?.conditions : undefined,
  }));
  return {
    conditions: [...conditionsOf(state), ...(platform === "openshift" ? [pausedCondition] : [])],
    daemonsets: orNone(daemonsets),
    relatedObjects: daemonsets.length > 0 ? related : undefined,
    machineconfigpools: platform === "openshift" ? orNone(machineconfigpools) : undefined,
    // Readers take an entry to mean a working pool, so the list changes only when all pools work.
    ...(state.type === "Available" && {
      nodeGroups: orNone(
        pools.map((entry) => ({ selector: entry.pool.name, daemonsets: refOf(entry), config: entry.pool.config })),
      ),
    }),
  };
}

function orNone<T>(list: T[]): T[] | undefined {
  return list.length > 0 ? list : undefined;
}
