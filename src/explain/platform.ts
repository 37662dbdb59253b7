// Explains the objects that set up a platform, as opposed to the workloads that run on it. Pure.
import type { AppWrapper } from "../api/appwrapper.js";
import { featuresOf, type KfDef, kfDefState, MESH_FEATURES } from "../api/kfdef.js";
import { SERVICE_LABEL } from "../api/kserve.js";
import type { Account } from "../api/nim.js";
import { NUMA_OPERATOR_NAME, type NumaResourcesOperator } from "../api/numa.js";
import { findCondition } from "../kube/conditions.js";
import { modelStatuses } from "../nim/client.js";
import { subjectOf } from "./chains.js";
import { podWith } from "./obstacles.js";
import { lacking, type Snapshot } from "./snapshot.js";
import { explainSteps, type Obstacle, type Step } from "./stages.js";
import type { Explanation } from "./types.js";

function unseenBy(stage: string): Obstacle {
  return { stage, reason: "AwaitingOperator", message: "the operator has not reported on it yet" };
}

const ACCOUNT_STEPS = {
  key: "APIKeyValidation",
  catalog: "ConfigMapUpdate",
  runtime: "TemplateUpdate",
  "pull secret": "SecretUpdate",
};

export function explainAccount(account: Account, snapshot: Snapshot): Explanation {
  const conditions = account.status?.conditions;
  const reports = Object.entries(ACCOUNT_STEPS).map(([name, type]) => ({ ...findCondition(conditions, type), name }));
  const open = reports.find(({ status }) => status === "False") ?? reports.find(({ status }) => status !== "True");
  const overall = findCondition(conditions, "AccountStatus");
  const obstacle =
    open &&
    (open.reason
      ? {
          stage: open.name,
          reason: open.reason,
          message: (open.status === "False" ? open : overall)?.message ?? "",
          failed: open.status === "False",
        }
      : unseenBy(open.name));
  const steps = reports.map(({ name, message = "", lastTransitionTime: endedAt }) => ({ name, message, endedAt }));
  return {
    ...explainSteps(subjectOf("Account", account), account.metadata.creationTimestamp, steps, obstacle),
    unseen: lacking(snapshot, "forbidden", ["leases"]),
  };
}

export function explainModel(name: string, namespace: string, snapshot: Snapshot): Explanation | undefined {
  const wrappers = snapshot.wrappers as readonly AppWrapper[] | undefined;
  const status = modelStatuses({ services: snapshot.models, wrappers, pods: snapshot.pods }).find(
    (model) => model.name === name,
  );
  if (!status) return undefined;
  const { state, stage, reason, message, url, example, createdAt } = status;
  const wrapped = stage === "machines" || wrappers?.some(({ metadata }) => metadata.name === name);
  const steps: Step[] = [
    ...(wrapped ? [{ name: "machines", message: "dispatched" }] : []),
    { name: "kserve", message: "accepted" },
    { name: "pods", message: url ? `serving at ${url}` : "serving", details: example?.split("\n") },
  ];
  const pod = podWith(reason, snapshot.pods?.filter(({ metadata }) => metadata.labels?.[SERVICE_LABEL] === name) ?? []);
  const obstacle = state === "Ready" ? undefined : { stage, reason, message, pod, failed: state === "Failed" };
  return {
    ...explainSteps({ kind: "InferenceService", name, namespace }, createdAt, steps, obstacle),
    unseen: lacking(snapshot, "forbidden", ["pods", "wrappers"]),
  };
}

export function explainKfDef(kfdef: KfDef, snapshot: Snapshot): Explanation {
  const { phase, reason = phase, message = "" } = kfDefState(kfdef);
  const [, type, held = ""] = (phase !== "Available" && /^(feature|application|repo) (\S+): /.exec(message)) || [];
  const begun: string[] = featuresOf(kfdef, snapshot.trackers ?? []);
  const features = MESH_FEATURES.filter((name) => begun.includes(name) || (type === "feature" && name === held));
  const names = (items: ReadonlyArray<{ name?: string }> = []): string => items.map(({ name }) => name).join(", ");
  const steps: Step[] = [
    { name: "spec", message: "accepted" },
    { name: "repos", message: names(kfdef.spec?.repos) || "none" },
    ...features.map((name) => ({ name, message: "applied" })),
    {
      name: "applications",
      message: names(kfdef.spec?.applications) || "none",
      endedAt: findCondition(kfdef.status?.conditions, "Available")?.lastTransitionTime,
    },
  ];
  const stages: Record<string, string | undefined> = {
    repo: "repos",
    application: "applications",
    feature: features.find((name) => name === held),
  };
  const stage = stages[type ?? ""] ?? (phase === "Degraded" ? "spec" : "applications");
  const obstacle =
    phase === "New"
      ? unseenBy("spec")
      : { stage, reason: phase === "Deleting" ? phase : reason, message, failed: phase === "Degraded" };
  const subject = subjectOf("KfDef", kfdef);
  return {
    ...explainSteps(subject, kfdef.metadata.creationTimestamp, steps, phase === "Available" ? undefined : obstacle),
    unseen: lacking(snapshot, "forbidden", ["trackers", "leases"]),
  };
}

export function explainNuma(resource: NumaResourcesOperator, snapshot: Snapshot): Explanation {
  const { conditions, daemonsets = [], nodeGroups = [] } = resource.status ?? {};
  const published = snapshot.topologies?.length;
  const steps: Step[] = [
    { name: "pools", message: nodeGroups.map(({ selector }) => selector).join(", ") || "resolved" },
    {
      name: "exporters",
      message: "running",
      details: daemonsets.map(({ name }) => `DaemonSet ${name}`),
      endedAt: findCondition(conditions, "Available")?.lastTransitionTime,
    },
    { name: "topologies", message: `published by ${published ?? "an unknown number of"} nodes`, unknown: !published },
  ];
  return {
    ...explainSteps(
      subjectOf("NUMAResourcesOperator", resource),
      resource.metadata.creationTimestamp,
      steps,
      numaObstacle(resource),
    ),
    unseen: lacking(snapshot, "forbidden", ["topologies", "leases"]),
  };
}

function numaObstacle({ metadata, status }: NumaResourcesOperator): Obstacle | undefined {
  if (metadata.name !== NUMA_OPERATOR_NAME) {
    return { stage: "pools", reason: "WrongName", message: `only ${NUMA_OPERATOR_NAME} is acted on`, failed: true };
  }
  const current = ["Degraded", "Progressing", "Available"]
    .map((type) => findCondition(status?.conditions, type))
    .find((condition) => condition?.status === "True");
  if (!current) return unseenBy("pools");
  const { type, reason = type, message = "" } = current;
  if (type === "Available") return undefined;
  const stage = reason === "DaemonSetIsUpdating" ? "exporters" : "pools";
  return { stage, reason, message, failed: type === "Degraded" };
}
