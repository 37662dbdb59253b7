// From a NUMAResourcesOperator's node groups to the pools that they name.
import type { MachineConfigPool } from "../../../api/machine-config.js";
import { type GroupConfig, type NodeGroup, NUMA_OPERATOR_NAME, type NumaResourcesOperator } from "../../../api/numa.js";
import { isDnsSubdomain, isLabelValue } from "../../../kube/names.js";
import { formatSelector, type LabelSelector, matchesSelector, requirementsOf } from "../../../kube/selector.js";
import { parseDuration } from "../../../support/duration.js";
import { InvalidInputError } from "../../../support/errors.js";
import type { NumaSettings } from "../../settings.js";
import { degraded, type Platform, type State } from "../common.js";

export interface Pool {
  readonly name: string;
  readonly nodes: LabelSelector;
  readonly config: Required<Omit<GroupConfig, "tolerations">> & Pick<GroupConfig, "tolerations">;
  /** True if the pool keeps the SELinux type that its old MachineConfig installs. */
  readonly customPolicy: boolean;
  readonly machineConfigPool?: MachineConfigPool | undefined;
}

export interface PoolInputs {
  readonly platform: Platform;
  readonly settings: Pick<NumaSettings, "poolLabel" | "allowCustomImage">;
  readonly machineConfigPools: readonly MachineConfigPool[];
  readonly machineConfigNames: readonly string[];
}

export type Resolution =
  { readonly pools: readonly Pool[]; readonly warnings: readonly string[] } | { readonly problem: State };

const ANNOTATIONS = "config.node.openshift-kni.io";
const MAX_GROUP_ANNOTATIONS = 8;

export function machineConfigName(pool: string): string {
  return `51-numaresourcesoperator-${pool}`;
}

export function resolvePools(resource: NumaResourcesOperator, inputs: PoolInputs): Resolution {
  if (resource.metadata.name !== NUMA_OPERATOR_NAME) {
    return {
      problem: degraded("IncorrectNUMAResourcesOperatorResourceName", `The name must be ${NUMA_OPERATOR_NAME}`),
    };
  }
  if (resource.spec?.imageSpec && !inputs.settings.allowCustomImage) {
    return { problem: degraded("CustomUserImage", "spec.imageSpec needs the operator setting numa.allowCustomImage") };
  }
  const pools: Pool[] = [];
  const warnings: string[] = [];
  for (const [index, group] of (resource.spec?.nodeGroups ?? []).entries()) {
    try {
      const found = poolsOf(group, resource, inputs);
      const repeated = found.find(({ name }) => pools.some((other) => other.name === name));
      if (repeated) throw new InvalidInputError(`the pool ${repeated.name} is already in another group`);
      if (found.length > 1 && resource.metadata.annotations?.[`${ANNOTATIONS}/multiple-pools-per-tree`] !== "enabled") {
        warnings.push(`spec.nodeGroups[${index}] selects several pools: ${found.map(({ name }) => name).join(", ")}`);
      }
      pools.push(...found);
    } catch (error) {
      if (!(error instanceof InvalidInputError)) throw error;
      return { problem: degraded("ValidationErrorUnderNodeGroups", `spec.nodeGroups[${index}]: ${error.message}`) };
    }
  }
  // An empty selector would put the exporter on every node.
  const boundless = pools.find(({ nodes }) => requirementsOf(nodes).length === 0);
  if (boundless)
    return { problem: degraded("InternalError", `MachineConfigPool ${boundless.name} has no nodeSelector`) };
  return { pools, warnings };
}

function poolsOf(group: NodeGroup, resource: NumaResourcesOperator, inputs: PoolInputs): Pool[] {
  const { poolName, machineConfigPoolSelector: selector, annotations = {} } = group;
  if ((poolName === undefined) === (selector === undefined))
    throw new InvalidInputError("give either poolName or machineConfigPoolSelector");
  if (poolName !== undefined && !(isDnsSubdomain(poolName) && isLabelValue(poolName))) {
    throw new InvalidInputError(`poolName "${poolName}" is not the name of a pool`);
  }
  if (Object.keys(annotations).length > MAX_GROUP_ANNOTATIONS)
    throw new InvalidInputError(`there are over ${MAX_GROUP_ANNOTATIONS} annotations`);
  const config = withDefaults(group.config);

  if (inputs.platform !== "openshift") {
    if (poolName === undefined)
      throw new InvalidInputError("machineConfigPoolSelector works only on OpenShift: use poolName");
    return [{ name: poolName, nodes: nodesByLabel(poolName, inputs), config, customPolicy: false }];
  }
  const wanted = selector ? `matches ${formatSelector(selector)}` : `is named ${poolName}`;
  const matches = inputs.machineConfigPools
    .filter(({ metadata }) => (selector ? matchesSelector(selector, metadata.labels) : metadata.name === poolName))
    .sort((a, b) => a.metadata.name.localeCompare(b.metadata.name));
  if (matches.length === 0) throw new InvalidInputError(`no MachineConfigPool ${wanted}`);

  const customPolicy = [annotations, resource.metadata.annotations].some(
    (holder) => holder?.[`${ANNOTATIONS}/selinux-policy`] === "custom",
  );
  return matches.map((machineConfigPool) => {
    const { name } = machineConfigPool.metadata;
    if (customPolicy && !inputs.machineConfigNames.includes(machineConfigName(name))) {
      throw new InvalidInputError(
        `the custom SELinux policy needs MachineConfig ${machineConfigName(name)}, and Slipway ships none`,
      );
    }
    return { name, nodes: machineConfigPool.spec?.nodeSelector ?? {}, config, customPolicy, machineConfigPool };
  });
}

function nodesByLabel(pool: string, { platform, settings }: PoolInputs): LabelSelector {
  const key = platform === "hypershift" ? "hypershift.openshift.io/nodePool" : settings.poolLabel;
  return key
    ? { matchLabels: { [key]: pool } }
    : { matchExpressions: [{ key: `node-role.kubernetes.io/${pool}`, operator: "Exists" }] };
}

function withDefaults(config: GroupConfig = {}): Pool["config"] {
  const { infoRefreshPeriod = "10s" } = config;
  // Go programs read this duration from the status, and Go has no units for days or weeks.
  if (!((parseDuration(infoRefreshPeriod) ?? -1) >= 0) || /[dw]/.test(infoRefreshPeriod)) {
    throw new InvalidInputError(`config.infoRefreshPeriod "${infoRefreshPeriod}" is not a duration such as 10s`);
  }
  return {
    podsFingerprinting: "EnabledExclusiveResources",
    infoRefreshMode: "Periodic",
    infoRefreshPause: "Disabled",
    ...config,
    infoRefreshPeriod,
  };
}
