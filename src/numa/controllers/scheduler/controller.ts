import { type ConfigMap, Nodes } from "../../../api/core.js";
import { NUMA_SCHEDULER_NAME, NumaResourcesSchedulers } from "../../../api/numa.js";
import { NodeResourceTopologies } from "../../../api/topology.js";
import { Deployments } from "../../../api/workloads.js";
import { isConditionTrue } from "../../../kube/conditions.js";
import {
  type Controller,
  defineController,
  ensure,
  type PartEnvironment,
  type View,
  view,
  watch,
} from "../../../runtime/index.js";
import { messageOf } from "../../../support/errors.js";
import type { NumaSettings } from "../../settings.js";
import {
  conditionsOf,
  degraded,
  isPaused,
  PLATFORM_VIEWS,
  platformOf,
  pullSecretsOf,
  reportWrongName,
  type State,
} from "../common.js";
import { NEWEST_TOPOLOGY, resolveScheduler, SCHEDULER, schedulerConfig, schedulerDeployment } from "./objects.js";

const NodeRoles = view(Nodes, {
  pageSize: 200,
  keep: ({ metadata: { labels = {} } }) => {
    const has = (role: string): boolean => `node-role.kubernetes.io/${role}` in labels;
    return { controlPlane: has("control-plane") || has("master"), worker: has("worker") };
  },
});

const Topologies = view(NodeResourceTopologies, { metadataOnly: true, keep: () => ({}) });

export function schedulerController(
  { namespace, settings }: PartEnvironment<NumaSettings>,
  OwnConfigMaps: View<ConfigMap>,
): Controller {
  const OwnDeployments = view(Deployments, { namespace });
  const deployment = { namespace, name: SCHEDULER };

  return defineController(NumaResourcesSchedulers, {
    name: "numa-scheduler",
    owns: [OwnDeployments, OwnConfigMaps],
    watches: [NodeRoles, Topologies, ...PLATFORM_VIEWS].map((source: View) =>
      watch(source, (_changed, cache) => cache.list(NumaResourcesSchedulers)),
    ),
    optional: [Topologies, ...PLATFORM_VIEWS],
    async reconcile(resource, { cache, client, apply, report }): Promise<void> {
      if (isPaused(resource)) return;
      if (resource.metadata.name !== NUMA_SCHEDULER_NAME) {
        const state = degraded(
          "IncorrectNUMAResourcesSchedulerResourceName",
          `The name must be ${NUMA_SCHEDULER_NAME}`,
        );
        return reportWrongName(client, NumaResourcesSchedulers, resource, state);
      }
      const cluster = {
        platform: platformOf(cache, settings()),
        nodes: cache.list(NodeRoles),
      };
      const scheduler = resolveScheduler(resource.spec, cluster);
      const config = schedulerConfig(scheduler, namespace);
      // The earlier value counts too, so that a node that leaves restarts nothing.
      const known = cache.get(OwnDeployments, deployment)?.spec.template.metadata?.annotations?.[NEWEST_TOPOLOGY];
      const created = cache.list(Topologies).map(({ metadata }) => metadata.creationTimestamp);
      const newestTopology = [known ?? "", ...created].sort().at(-1);
      const wanted = schedulerDeployment(scheduler, config, pullSecretsOf(settings()), newestTopology);
      await apply([
        ensure(OwnConfigMaps, config, { replace: true }),
        ensure(OwnDeployments, wanted, { replace: true }),
      ]);

      const available = isConditionTrue(cache.get(OwnDeployments, deployment)?.status?.conditions, "Available");
      const state: State = available
        ? { type: "Available" }
        : { type: "Progressing", message: `Waiting for Deployment ${SCHEDULER}` };
      const type = "DedicatedInformerActive";
      await report({
        conditions: [
          ...conditionsOf(state),
          { type, reason: type, status: scheduler.schedulerInformer === "Dedicated" ? "True" : "False" },
        ],
        deployment,
        schedulerName: scheduler.schedulerName,
        cacheResyncPeriod: `${scheduler.resyncSeconds}s`,
        relatedObjects: [
          { group: "", resource: "namespaces", name: namespace },
          { group: "apps", resource: "deployments", ...deployment },
        ],
      });
    },
    onError: (_resource, error, { report }) =>
      report({ conditions: conditionsOf(degraded("InternalError", messageOf(error))) }),
  });
}
