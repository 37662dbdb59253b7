// The RayCluster half of the Kueue stand-in: a Workload for each cluster, and a cluster that runs while that is admitted.
import { KueueV1beta2, QUEUE_NAME_LABEL, type Workload } from "../../api/kueue.js";
import { type RayClusterSpec, RayClusters } from "../../api/ray.js";
import { isConditionTrue } from "../../kube/conditions.js";
import { controllerReference } from "../../kube/objects.js";
import { type Controller, defineController, view } from "../../runtime/index.js";

const { Workloads } = KueueV1beta2;
const Queued = view(RayClusters, { labels: { matchExpressions: [{ key: QUEUE_NAME_LABEL, operator: "Exists" }] } });

export function kueueRayController(isQueue: (name: string) => boolean): Controller {
  return defineController(Queued, {
    name: "kueue-ray",
    owns: [Workloads],
    async reconcile(cluster, { cache, client }): Promise<undefined> {
      const { name, namespace, labels } = cluster.metadata;
      const queueName = labels?.[QUEUE_NAME_LABEL] ?? "";
      if (!isQueue(queueName)) return;
      const [workload] = cache.ownedBy(cluster, Workloads);
      const admitted = isConditionTrue(workload?.status?.conditions, "Admitted");
      if (!admitted && !cluster.spec.suspend)
        return void (await client.patch(RayClusters, cluster, { spec: { suspend: true } }));
      if (!workload) {
        const metadata = { name: `raycluster-${name}`, namespace, ownerReferences: [controllerReference(cluster)] };
        return void (await client.create(Workloads, {
          metadata,
          spec: { queueName, podSets: podSetsOf(cluster.spec) },
        }));
      }
      if (!admitted || !cluster.spec.suspend) return;

      const spec = { ...structuredClone(cluster.spec), suspend: false };
      for (const [index, { name: podSet, template }] of podSetsOf(spec).entries()) {
        const original = workload.spec.podSets[index]?.template.spec;
        const updates = (workload.status?.admissionChecks ?? [])
          .flatMap(({ podSetUpdates = [] }) => podSetUpdates)
          .filter((update) => update.name === podSet);
        template.spec.nodeSelector = Object.assign({}, original?.nodeSelector, ...updates.map((it) => it.nodeSelector));
        template.spec.tolerations = [
          ...(original?.tolerations ?? []),
          ...updates.flatMap((it) => it.tolerations ?? []),
        ];
      }
      await client.replace(RayClusters, { ...cluster, spec });
    },
  });
}

function podSetsOf({ headGroupSpec, workerGroupSpecs = [] }: RayClusterSpec): Workload["spec"]["podSets"] {
  const workers = workerGroupSpecs.map(({ groupName, replicas = 0, template }) => ({
    name: groupName,
    count: replicas,
    template,
  }));
  return [{ name: "head", count: 1, template: headGroupSpec.template }, ...workers];
}
