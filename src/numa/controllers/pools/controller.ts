import { type ConfigMap, Nodes } from "../../../api/core.js";
import { CustomResourceDefinitions } from "../../../api/crd.js";
import { KubeletConfigs, MachineConfigPools, MachineConfigs } from "../../../api/machine-config.js";
import { NUMA_OPERATOR_NAME, type NumaResourcesOperator, NumaResourcesOperators } from "../../../api/numa.js";
import { SecurityContextConstraints } from "../../../api/openshift.js";
import { type Pod, Pods } from "../../../api/pod.js";
import { NodeResourceTopologies } from "../../../api/topology.js";
import { DaemonSets } from "../../../api/workloads.js";
import { controllerOf, isControlledBy, type KubeObject, type Stored } from "../../../kube/objects.js";
import { matchesSelector } from "../../../kube/selector.js";
import {
  type Controller,
  defineController,
  ensure,
  type ObjectContext,
  type PartEnvironment,
  remove,
  type View,
  view,
  watch,
} from "../../../runtime/index.js";
import { mapConcurrently } from "../../../support/async.js";
import { groupBy } from "../../../support/collections.js";
import { messageOf } from "../../../support/errors.js";
import { topologyCrd } from "../../crds.js";
import type { NumaSettings } from "../../settings.js";
import {
  conditionsOf,
  degraded,
  isPaused,
  PLATFORM_VIEWS,
  platformOf,
  pullSecretsOf,
  reportWrongName,
} from "../common.js";
import { HostedKubeletConfigs, kubeletConfigOf } from "./kubelet-config.js";
import { BUILT_IN_POLICY, configMapFor, daemonSetFor, EXPORTER_LABELS, objectName, type Rendering } from "./objects.js";
import { machineConfigName, type Pool, resolvePools } from "./resolve.js";
import { isReady, isSettled, statusFor } from "./status.js";

type Resource = Stored<NumaResourcesOperator>;
type Run = ObjectContext<NumaResourcesOperator>;

const POOLS_AT_ONCE = 16;

// Only the names of our MachineConfigs are cached, since a rendered one is half a megabyte.
const OldMachineConfigs = view(MachineConfigs, {
  metadataOnly: true,
  keep: ({ metadata: { name, ownerReferences } }) =>
    name.startsWith(machineConfigName("")) ? { metadata: { ownerReferences } } : undefined,
});

const NodeLabels = view(Nodes, { pageSize: 200, keep: ({ metadata: { labels } }) => ({ metadata: { labels } }) });

/** Objects that the upstream operator made are owned by this same resource, by its KubeletConfig, or by nobody. */
const fromUpstream = {
  replace: true,
  adopt: (existing: KubeObject): boolean =>
    [undefined, NumaResourcesOperators.kind, KubeletConfigs.kind].includes(controllerOf(existing)?.kind),
};

export function poolsController(
  { namespace, settings }: PartEnvironment<NumaSettings>,
  OwnConfigMaps: View<ConfigMap>,
): Controller {
  const OwnDaemonSets = view(DaemonSets, { namespace });
  const Exporters = view(Pods, {
    namespace,
    labels: { matchLabels: EXPORTER_LABELS },
    keep: (pod) => ({ node: intendedNode(pod), set: controllerOf(pod)?.name }),
  });
  const ofOpenShift: View[] = [MachineConfigPools, OldMachineConfigs, KubeletConfigs, ...PLATFORM_VIEWS];

  async function obstacles({ cache, client }: Run): Promise<string[]> {
    const sets = (pods: ReadonlyArray<{ set: string | undefined }>): Array<string | undefined> =>
      [...new Set(pods.map(({ set }) => set))].sort();
    const contested = [...groupBy(cache.list(Exporters), ({ node }) => node)].filter(
      ([node, pods]) => node && sets(pods).length > 1,
    );
    const found = contested
      .slice(0, 5)
      .map(([node, pods]) => `Node ${node} is in two pools, so only one of ${sets(pods).join(" and ")} can run there`);
    if (
      cache.serves(SecurityContextConstraints) &&
      !(await client.find(SecurityContextConstraints, { name: BUILT_IN_POLICY.scc }))
    ) {
      found.push(`The SCC ${BUILT_IN_POLICY.scc} is missing: install Slipway with the setting numa.installScc`);
    }
    return found;
  }

  async function reconcile(resource: Resource, run: Run): Promise<void> {
    if (isPaused(resource)) return;
    const { cache, apply, report, events } = run;
    const platform = platformOf(cache, settings());
    const resolution = resolvePools(resource, {
      platform,
      settings: settings(),
      machineConfigPools: cache.list(MachineConfigPools),
      machineConfigNames: cache.list(OldMachineConfigs).map(({ metadata }) => metadata.name),
    });
    if ("problem" in resolution) {
      if (resource.metadata.name === NUMA_OPERATOR_NAME)
        return report({ conditions: conditionsOf(resolution.problem) });
      return reportWrongName(run.client, NumaResourcesOperators, resource, resolution.problem);
    }
    const image = resource.spec?.imageSpec || settings().exporterImage;
    if (!image)
      return report({
        conditions: conditionsOf(degraded("InternalError", "The operator setting numa.exporterImage is not set")),
      });

    const { pools, warnings } = resolution;
    for (const warning of warnings) events.warning(resource, "MultiplePoolsPerGroup", warning);
    await installTopologyApi(resource, run);
    const kept = await retireMachineConfigs(resource, pools, run, settings().removeOldMachineConfigs);
    const settled = pools.filter((pool) => isSettled(pool, kept.includes(machineConfigName(pool.name))));

    const wanted = new Set(pools.map(({ name }) => objectName(name)));
    for (const source of [OwnDaemonSets, OwnConfigMaps] as View[]) {
      const dropped = cache.ownedBy(resource, source).filter(({ metadata }) => !wanted.has(metadata.name));
      await mapConcurrently(dropped, POOLS_AT_ONCE, (object) => apply([remove(source, object)]));
    }
    const rendering: Rendering = {
      resource,
      namespace,
      platform,
      image,
      kubeletConfigFile: settings().askKubelet ? undefined : settings().kubeletConfigFile,
      imagePullSecrets: pullSecretsOf(settings()),
    };
    await mapConcurrently(settled, POOLS_AT_ONCE, (pool) => {
      const configMap = configMapFor(pool, rendering, kubeletConfigOf(cache, pool));
      return apply([
        ensure(OwnConfigMaps, configMap, fromUpstream),
        ensure(OwnDaemonSets, daemonSetFor(pool, rendering, configMap), fromUpstream),
      ]);
    });

    const progress = pools.map((pool) => ({
      pool,
      settled: settled.includes(pool),
      nodes: cache.list(NodeLabels).filter(({ metadata }) => matchesSelector(pool.nodes, metadata.labels)).length,
      daemonSet: cache.get(OwnDaemonSets, { namespace, name: objectName(pool.name) }),
    }));
    const allReady = progress.every(({ daemonSet }) => isReady(daemonSet));
    const { forwardPoolConditions } = settings();
    await report(
      statusFor({
        namespace,
        platform,
        pools: progress,
        forwardPoolConditions,
        obstacles: allReady ? [] : await obstacles(run),
      }),
    );
  }

  return defineController(NumaResourcesOperators, {
    name: "numa-pools",
    owns: [OwnDaemonSets, OwnConfigMaps],
    watches: [...ofOpenShift, HostedKubeletConfigs, Exporters, NodeLabels].map((source: View) =>
      watch(source, (_changed, cache) => cache.list(NumaResourcesOperators)),
    ),
    optional: [...ofOpenShift, NodeResourceTopologies, SecurityContextConstraints],
    backoff: { firstMs: 5, maxMs: 60_000 },
    reconcile,
    onError: (_resource, error, { report }) =>
      report({ conditions: conditionsOf(degraded("InternalError", messageOf(error))) }),
  });
}

async function installTopologyApi({ metadata }: Resource, { cache, client }: Run): Promise<void> {
  const comesWithCluster = metadata.annotations?.["config.numa-operator.openshift.io/nrt-api-definition"] === "cluster";
  if (comesWithCluster || cache.serves(NodeResourceTopologies)) return;
  const crd = topologyCrd();
  // This uses apply and not create, because an apply names its object, so RBAC can allow just this one CRD.
  if (!(await client.find(CustomResourceDefinitions, crd))) await client.apply(CustomResourceDefinitions, crd);
}

/** Deletes the MachineConfigs that no pool needs, if an admin allows the reboots. Returns the names of those that stay. */
async function retireMachineConfigs(
  resource: Resource,
  pools: readonly Pool[],
  { cache, apply, events }: Run,
  allowed: boolean,
): Promise<string[]> {
  const kept: string[] = [];
  for (const config of cache.list(OldMachineConfigs)) {
    const { name } = config.metadata;
    const pool = pools.find((candidate) => machineConfigName(candidate.name) === name);
    const obsolete = isControlledBy(config, resource) && !pool?.customPolicy && !pool?.machineConfigPool?.spec?.paused;
    if (obsolete && allowed) await apply([remove(OldMachineConfigs, config)]);
    else kept.push(name);
    if (obsolete && !allowed) {
      const note = `MachineConfig ${name} is no longer needed. Deleting it reboots its nodes, so that needs numa.removeOldMachineConfigs`;
      events.normal(resource, "OldMachineConfigKept", note);
    }
  }
  return kept;
}

/** A DaemonSet's pod names its node in its affinity, even while it cannot be scheduled there. */
function intendedNode({ spec }: Pod): string | undefined {
  const [term] = spec.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms ?? [];
  return spec.nodeName ?? term?.matchFields?.[0]?.values?.[0];
}
