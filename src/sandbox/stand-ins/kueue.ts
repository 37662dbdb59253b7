import { type AdmissionCheckState, KueueV1beta2, type Workload } from "../../api/kueue.js";
import type { PodTemplate } from "../../api/pod.js";
import { type ConditionUpdate, isConditionTrue } from "../../kube/conditions.js";
import type { Stored, StringMap } from "../../kube/objects.js";
import { formatQuantity, parseQuantity } from "../../kube/quantity.js";
import { timestamp } from "../../kube/time.js";
import { type Controller, defineController, type ObjectContext, type Result, requeueAt } from "../../runtime/index.js";
import { looseCrd } from "../crds.js";
import { kueueJobController } from "./kueue-jobs.js";
import { kueueRayController } from "./kueue-ray.js";
import type { StandIn, StandInEnvironment } from "./stand-in.js";

const { Workloads, AdmissionChecks, ResourceFlavors } = KueueV1beta2;

export interface StandInQueue {
  readonly checks: readonly string[];
  readonly flavor: string;
  /** Without quota, Workloads wait, and those that had it are evicted. Default true. */
  readonly quota?: boolean;
}

/** Stands in for Kueue's handling of admission checks, for Jobs and RayClusters. It keeps no real quota, and has no queue until given one. */
export class Kueue implements StandIn {
  readonly replaceable = "kueue";
  readonly crds = [looseCrd(Workloads), looseCrd(AdmissionChecks), looseCrd(ResourceFlavors, { status: false })];
  readonly #queues = new Map<string, StandInQueue>();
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
  }

  controllers(): Controller[] {
    return [
      kueueJobController((name) => this.#queues.has(name)),
      kueueRayController((name) => this.#queues.has(name)),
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

  async #admit(workload: Stored<Workload>, { cache, client, report }: ObjectContext<Workload>): Promise<Result> {
    const { spec, status } = workload;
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
      if (!eligible || !active) return;
      const podSetAssignments = spec.podSets.map(({ name, count, template }) => {
        const resourceUsage = usageOf(template, count);
        const flavors = Object.fromEntries(Object.keys(resourceUsage).map((resource) => [resource, queue.flavor]));
        return { name, count, flavors, resourceUsage };
      });
      const conditions = [set("QuotaReserved", true), set("Evicted", false, "QuotaReserved")];
      return report({ admission: { clusterQueue: spec.queueName ?? "", podSetAssignments }, conditions });
    }
    if (eligible && entries.some(({ state }) => state === "Rejected")) {
      return void (await client.patch(Workloads, workload, { spec: { active: false } }));
    }
    const retry = entries.find(({ state }) => state === "Retry");
    // Kueue waits out the delay before it evicts, so the Workload holds its quota meanwhile.
    const dueAt = retry ? Date.parse(retry.lastTransitionTime) + (retry.requeueAfterSeconds ?? 0) * 1000 : 0;
    if (eligible && dueAt > Date.now()) return requeueAt(dueAt);
    if (retry || !eligible) {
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

/** The requests of `count` pods together. A limit counts where there is no request. */
function usageOf({ spec }: PodTemplate, count: number): StringMap {
  const totals = new Map<string, number>();
  for (const { resources } of spec.containers) {
    for (const [name, quantity] of Object.entries({ ...resources?.limits, ...resources?.requests })) {
      totals.set(name, (totals.get(name) ?? 0) + parseQuantity(quantity) * count);
    }
  }
  return Object.fromEntries([...totals].map(([name, total]) => [name, formatQuantity(total)]));
}
