import { type AdmissionCheckState, KueueV1beta2, QUEUE_NAME_LABEL, type Workload } from "../../api/kueue.js";
import { type Job, Jobs } from "../../api/workloads.js";
import { type ConditionUpdate, isConditionTrue } from "../../kube/conditions.js";
import { controllerReference, type Stored } from "../../kube/objects.js";
import { timestamp } from "../../kube/time.js";
import {
  type Controller,
  defineController,
  type ObjectContext,
  type Result,
  requeueAt,
  view,
} from "../../runtime/index.js";
import { looseCrd } from "../crds.js";
import type { StandIn, StandInEnvironment } from "./stand-in.js";

const { Workloads, AdmissionChecks, ResourceFlavors } = KueueV1beta2;
const QueuedJobs = view(Jobs, { labels: { matchExpressions: [{ key: QUEUE_NAME_LABEL, operator: "Exists" }] } });

export interface StandInQueue {
  readonly checks: readonly string[];
  readonly flavor: string;
  /** Without quota, Workloads wait, and those that had it are evicted. Default true. */
  readonly quota?: boolean;
}

/** Stands in for Kueue's handling of admission checks, for Jobs. It keeps no real quota, and has no queue until given one. */
export class Kueue implements StandIn {
  readonly replaceable = "kueue";
  readonly crds = [looseCrd(Workloads), looseCrd(AdmissionChecks), looseCrd(ResourceFlavors, { status: false })];
  readonly #queues = new Map<string, StandInQueue>();
  readonly #requeueAt = new Map<string, number>();
  readonly #environment: StandInEnvironment;

  constructor(environment: StandInEnvironment) {
    this.#environment = environment;
  }

  setQueue(name: string, queue: StandInQueue): void {
    this.#queues.set(name, queue);
    this.#environment.resync();
  }

  reset(): void {
    this.#queues.clear();
    this.#requeueAt.clear();
  }

  controllers(): Controller[] {
    return [
      defineController(QueuedJobs, {
        name: "kueue-jobs",
        owns: [Workloads],
        reconcile: (job, context) => this.#followJob(job, context),
      }),
      defineController(Workloads, {
        name: "kueue-workloads",
        watches: [
          {
            view: AdmissionChecks,
            keys: (_before, _after, cache) =>
              cache.list(Workloads).map(({ metadata }) => `${metadata.namespace}/${metadata.name}`),
          },
        ],
        reconcile: (workload, context) => this.#admit(workload, context),
      }),
    ];
  }

  async #followJob(job: Stored<Job>, { cache, client }: ObjectContext<Job>): Promise<void> {
    const { name, namespace, labels } = job.metadata;
    const queueName = labels?.[QUEUE_NAME_LABEL] ?? "";
    if (!this.#queues.has(queueName)) return;
    const [workload] = cache.ownedBy(job, Workloads);
    if (!workload) {
      const podSets = [{ name: "main", count: job.spec.parallelism ?? 1, template: { spec: job.spec.template.spec } }];
      const metadata = { name: `job-${name}`, namespace, ownerReferences: [controllerReference(job)] };
      return void (await client.create(Workloads, { metadata, spec: { queueName, podSets } }));
    }
    const { conditions = [], admissionChecks = [] } = workload.status ?? {};
    if (isConditionTrue(conditions, "Finished")) return;
    if (isConditionTrue(job.status?.conditions, "Complete")) {
      const finished = {
        type: "Finished",
        status: "True",
        reason: "Succeeded",
        message: "",
        lastTransitionTime: timestamp(),
      };
      const patch = {
        metadata: { resourceVersion: workload.metadata.resourceVersion },
        status: { conditions: [...conditions, finished] },
      };
      return void (await client.patch(Workloads, workload, patch, { subresource: "status" }));
    }
    const admitted = isConditionTrue(conditions, "Admitted");
    if (admitted !== job.spec.suspend) return;
    const updates = admissionChecks.flatMap(({ podSetUpdates }) => podSetUpdates ?? []);
    const spec = {
      nodeSelector: Object.assign({}, ...updates.map(({ nodeSelector }) => nodeSelector)),
      tolerations: [
        ...(workload.spec.podSets[0]?.template.spec.tolerations ?? []),
        ...updates.flatMap(({ tolerations }) => tolerations ?? []),
      ],
    };
    await client.patch(Jobs, job, { spec: admitted ? { suspend: false, template: { spec } } : { suspend: true } });
  }

  async #admit(workload: Stored<Workload>, { cache, client, report }: ObjectContext<Workload>): Promise<Result> {
    const { spec, status, metadata } = workload;
    const queue = this.#queues.get(spec.queueName ?? "");
    const is = (type: string): boolean => isConditionTrue(status?.conditions, type);
    if (!queue || is("Finished")) return;
    const entries = status?.admissionChecks ?? [];
    const pending = queue.checks.map(
      (name): AdmissionCheckState => ({ name, state: "Pending", message: "", lastTransitionTime: timestamp() }),
    );
    const set = (type: string, value: boolean, reason = type): ConditionUpdate => ({
      type,
      reason,
      status: value ? "True" : "False",
    });
    const eligible = spec.active !== false && queue.quota !== false;

    if (!is("QuotaReserved")) {
      const active = queue.checks.every((name) =>
        isConditionTrue(cache.get(AdmissionChecks, name)?.status?.conditions, "Active"),
      );
      if (entries.length === 0)
        return report({ admissionChecks: pending, conditions: [set("QuotaReserved", false, "Pending")] });
      const dueAt = this.#requeueAt.get(metadata.uid) ?? 0;
      if (dueAt > Date.now()) return requeueAt(dueAt);
      if (!eligible || !active) return;
      const podSetAssignments = spec.podSets.map(({ name, count }) => ({
        name,
        count,
        flavors: { cpu: queue.flavor },
      }));
      const conditions = [set("QuotaReserved", true), set("Evicted", false, "QuotaReserved")];
      return report({ admission: { clusterQueue: spec.queueName ?? "", podSetAssignments }, conditions });
    }
    if (eligible && entries.some(({ state }) => state === "Rejected")) {
      return void (await client.patch(Workloads, workload, { spec: { active: false } }));
    }
    const retry = entries.find(({ state }) => state === "Retry");
    if (retry || !eligible) {
      this.#requeueAt.set(metadata.uid, Date.now() + (retry?.requeueAfterSeconds ?? 0) * 1000);
      const conditions = [
        set("Evicted", true),
        set("QuotaReserved", false, "Pending"),
        set("Admitted", false, "NoReservation"),
      ];
      return report({ admission: undefined, admissionChecks: pending, conditions });
    }
    if (entries.every(({ state }) => state === "Ready")) await report({ conditions: [set("Admitted", true)] });
  }
}
