// The Job half of the Kueue stand-in: a Workload for each Job, and a Job that runs while its Workload is admitted.
import { KueueV1beta2, QUEUE_NAME_LABEL, type Workload } from "../../api/kueue.js";
import { type Job, Jobs } from "../../api/workloads.js";
import { isConditionTrue, mergeConditions } from "../../kube/conditions.js";
import { controllerReference, type Stored } from "../../kube/objects.js";
import { type Controller, defineController, type ObjectContext, view } from "../../runtime/index.js";
import { type JsonObject, mergePatch, sameJson, valueAt } from "../../support/json.js";

const { Workloads } = KueueV1beta2;
const QueuedJobs = view(Jobs, { labels: { matchExpressions: [{ key: QUEUE_NAME_LABEL, operator: "Exists" }] } });
const POD_SET = "main";

export function kueueJobController(isQueue: (name: string) => boolean): Controller {
  return defineController(QueuedJobs, {
    name: "kueue-jobs",
    owns: [Workloads],
    async reconcile(job, context): Promise<void> {
      const { name, namespace, labels } = job.metadata;
      const queueName = labels?.[QUEUE_NAME_LABEL] ?? "";
      if (!isQueue(queueName)) return;
      const [workload] = context.cache.ownedBy(job, Workloads);
      if (workload) return follow(job, workload, context);
      const podSets = [{ name: POD_SET, count: podCount(job), template: { spec: job.spec.template.spec } }];
      const metadata = { name: `job-${name}`, namespace, ownerReferences: [controllerReference(job)] };
      await context.client.create(Workloads, { metadata, spec: { queueName, podSets } });
    },
  });
}

function podCount({ spec: { parallelism = 1, completions = parallelism } }: Job): number {
  return Math.min(parallelism, completions);
}

/** The pods that a Job will not need again, since fewer completions are left than it may run at once. */
function reclaimablePods(job: Job): JsonObject[] | undefined {
  const { parallelism = 1, completions = parallelism } = job.spec;
  const succeeded = Number(valueAt(job, ["status", "succeeded"]) ?? 0);
  const count = parallelism - (completions - succeeded);
  return parallelism > 1 && succeeded > 0 && count > 0 ? [{ name: POD_SET, count }] : undefined;
}

async function follow(job: Stored<Job>, workload: Stored<Workload>, { client }: ObjectContext<Job>): Promise<void> {
  const { conditions = [], admissionChecks = [] } = workload.status ?? {};
  const patchStatus = async (status: JsonObject): Promise<void> => {
    const metadata = { resourceVersion: workload.metadata.resourceVersion };
    await client.patch(Workloads, workload, { metadata, status }, { subresource: "status" });
  };
  if (isConditionTrue(conditions, "Finished")) return;
  const ending = ["Complete", "Failed"].find((type) => isConditionTrue(job.status?.conditions, type));
  if (ending) {
    const reason = ending === "Complete" ? "Succeeded" : "Failed";
    return patchStatus({ conditions: mergeConditions(conditions, [{ type: "Finished", status: "True", reason }]) });
  }
  const reclaimable = reclaimablePods(job);
  if (reclaimable && !sameJson(reclaimable, valueAt(workload, ["status", "reclaimablePods"]))) {
    return patchStatus({ reclaimablePods: reclaimable });
  }

  const admitted = isConditionTrue(conditions, "Admitted");
  const { suspend, template } = job.spec;
  if (!admitted && !suspend) return void (await client.patch(Jobs, job, { spec: { suspend: true } }));
  // The template can change only once the Job's controller has seen it suspended.
  if (!suspend || valueAt(job, ["status", "active"])) return;
  if (valueAt(job, ["status", "startTime"])) {
    return void (await client.patch(Jobs, job, { status: { startTime: null } }, { subresource: "status" }));
  }
  const updates = admitted ? admissionChecks.flatMap(({ podSetUpdates }) => podSetUpdates ?? []) : [];
  const original = workload.spec.podSets[0]?.template.spec;
  const wanted = {
    nodeSelector: Object.assign({}, original?.nodeSelector, ...updates.map(({ nodeSelector }) => nodeSelector)),
    tolerations: [...(original?.tolerations ?? []), ...updates.flatMap(({ tolerations }) => tolerations ?? [])],
  };
  const { nodeSelector = {}, tolerations = [] } = template.spec;
  if (!admitted && sameJson({ nodeSelector, tolerations }, wanted)) return;
  const spec = mergePatch({ nodeSelector, tolerations }, wanted);
  await client.patch(Jobs, job, { spec: { suspend: !admitted, template: { spec } } });
}
