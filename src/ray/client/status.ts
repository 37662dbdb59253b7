// Pure: what the observed objects say of a cluster. Status, lists and waits all come from here.

import type { IngressExtension } from "../../api/ingress-extension.js";
import { QUEUE_NAME_LABEL } from "../../api/kueue.js";
import type { PodTemplate } from "../../api/pod.js";
import { troubleOf } from "../../api/pod-trouble.js";
import { RAY_CLUSTER_LABEL, RAY_PORTS, type RayCluster, RayClusters } from "../../api/ray.js";
import { findCondition, isConditionTrue } from "../../kube/conditions.js";
import { isDeleting, keyOf } from "../../kube/objects.js";
import { sum } from "../../support/collections.js";
import { annotationOf, dashboardAuthOf, hasTemplates, idleTimeoutOf, PREPARED_BY_SLIPWAY } from "../conventions.js";
import { type Pause, pausableOf, pauseOf } from "../pause.js";
import { wrappedObjects } from "../wrapped.js";
import { admissionVerdict, type Verdict } from "./admission.js";
import { endpointOf, serviceHost } from "./endpoints.js";
import { type Observed, type Ref, wrapperOf } from "./observe.js";
import type { RayClusterStatus, RayGroupStatus } from "./types.js";

export function findCluster({ clusters }: Observed, ref: Ref): RayCluster | undefined {
  return clusters?.find(({ metadata }) => metadata.name === ref.name && metadata.namespace === ref.namespace);
}

/** Every cluster, with those that a wrapper has yet to make. */
export function clusterRefs({ clusters = [], wrappers = [] }: Observed): Ref[] {
  const all = [...clusters, ...wrappers.flatMap((wrapper) => wrappedObjects(wrapper, RayClusters))];
  const refs = new Map(
    all.map(({ metadata: { name, namespace = "" } }) => [keyOf({ name, namespace }), { name, namespace }]),
  );
  return [...refs].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, ref]) => ref);
}

export function describeCluster(observed: Observed, ref: Ref, ingress?: IngressExtension): RayClusterStatus {
  const { name, namespace } = ref;
  const live = findCluster(observed, ref);
  const wrapper = wrapperOf(observed.wrappers, RayClusters, ref, live);
  const holder = wrapper ?? live;
  if (!holder) {
    const verdict = { state: "Unknown", stage: "queue", reason: "NotFound", message: "it does not exist" } as const;
    return { name, namespace, ...verdict, workers: { ready: 0, desired: 0 }, groups: [] };
  }
  const declared = live ?? (wrapper && wrappedObjects(wrapper, RayClusters).find((it) => it.metadata.name === name));
  const cluster = declared && hasTemplates(declared) ? declared : undefined;
  const groups = cluster ? groupsOf(cluster) : [];
  const workers = { ready: readyWorkers(live), desired: desiredWorkers(live, groups) };
  const queue = holder.metadata.labels?.[QUEUE_NAME_LABEL];
  const pause = pauseOf(pausableOf(live, wrapper));
  const verdict: Verdict = [holder, live].some((object) => object && isDeleting(object))
    ? { state: "Stopping", stage: "pods", reason: "Deleting", message: "it is being taken down" }
    : (pausedVerdict(pause) ??
      admissionVerdict(live, wrapper, observed.workloads) ??
      runningVerdict(live, workers, observed));
  return {
    name,
    namespace,
    ...verdict,
    via: wrapper ? "appwrapper" : queue ? "kueue" : "plain",
    queue,
    workers,
    groups,
    auth: cluster && (live || annotationOf(cluster, "auth") !== "oauth" ? dashboardAuthOf(cluster) : "oauth"),
    ...(live && urlsOf(live, observed, ingress)),
    idleTimeoutMs: cluster && idleTimeoutOf(cluster),
    idleSince: live && annotationOf(live, "idleSince"),
    idleUnknownSince: live && annotationOf(live, "idleUnknownSince"),
    pausedSince: pause?.since,
    createdAt: holder.metadata.creationTimestamp,
  };
}

/** `state` stays `ready` after the head has died, so it counts only where KubeRay writes no conditions. */
export function isHeadReady({ status }: RayCluster): boolean {
  return status?.conditions?.length ? isConditionTrue(status.conditions, "HeadPodReady") : status?.state === "ready";
}

/** KubeRay 1.1 counts only the workers that run, and calls a cluster ready once all of them are. */
function readyWorkers(cluster: RayCluster | undefined): number {
  const { readyWorkerReplicas, availableWorkerReplicas = 0, conditions, state } = cluster?.status ?? {};
  return readyWorkerReplicas ?? (state === "ready" && !conditions?.length ? availableWorkerReplicas : 0);
}

function pausedVerdict(pause: Pause | undefined): Verdict | undefined {
  if (!pause) return undefined;
  const why = pause.reason === "IdleTimeout" ? ", because it had been idle for its idle timeout" : "";
  const reason = pause.reason === "IdleTimeout" ? "IdleTimeout" : "Paused";
  return { state: "Suspended", stage: "pods", reason, message: `it was paused at ${pause.since}${why}` };
}

function groupsOf({ spec }: RayCluster): RayGroupStatus[] {
  const group = (name: string, replicas: number, template: PodTemplate): RayGroupStatus => {
    const { requests = {}, limits = {} } = template.spec.containers[0]?.resources ?? {};
    return { name, replicas, requests, limits };
  };
  const workers = spec.workerGroupSpecs ?? [];
  return [
    group("head", 1, spec.headGroupSpec.template),
    ...workers.map((it) => group(it.groupName, it.replicas ?? it.minReplicas ?? 0, it.template)),
  ];
}

/** Right after a resize, KubeRay's own count is still the old one. */
function desiredWorkers(live: RayCluster | undefined, groups: readonly RayGroupStatus[]): number {
  const { desiredWorkerReplicas, observedGeneration } = live?.status ?? {};
  const isCurrent = observedGeneration === undefined || observedGeneration === live?.metadata.generation;
  return (isCurrent ? desiredWorkerReplicas : undefined) ?? sum(groups.slice(1).map(({ replicas }) => replicas));
}

function urlsOf(cluster: RayCluster, observed: Observed, ingress?: IngressExtension): Partial<RayClusterStatus> {
  const host = serviceHost(cluster);
  return {
    dashboardUrl: endpointOf(cluster, "dashboard", observed, ingress)?.url ?? `http://${host}:${RAY_PORTS.dashboard}`,
    clientUrl: endpointOf(cluster, "client", observed, ingress)?.url,
    clusterUrl: `ray://${host}:${RAY_PORTS.client}`,
  };
}

function runningVerdict(
  cluster: RayCluster | undefined,
  workers: RayClusterStatus["workers"],
  observed: Observed,
): Verdict {
  const starting = (reason: string, message: string): Verdict => ({
    state: "Starting",
    stage: "pods",
    reason,
    message,
  });
  if (!cluster) return starting("Dispatched", "the AppWrapper is dispatched, and its RayCluster comes next");
  const { status, spec, metadata } = cluster;
  if (spec.suspend) return { state: "Suspended", stage: "pods", reason: "Suspended", message: "spec.suspend is set" };

  const failure = isConditionTrue(status?.conditions, "ReplicaFailure")
    ? findCondition(status?.conditions, "ReplicaFailure")
    : undefined;
  if (failure || status?.state === "failed") {
    const message = failure?.message || status?.reason || "KubeRay reports a failure";
    return { state: "Failed", stage: "pods", reason: failure?.reason ?? "Failed", message };
  }
  if (isHeadReady(cluster) && workers.ready >= workers.desired) return accessVerdict(cluster, observed);

  const client = endpointOf(cluster, "client", observed);
  if (!isHeadReady(cluster) && client && !client.url && !client.refusal) {
    return starting("RoutePending", `the head's certificate needs a host, and no router has admitted ${client.object}`);
  }
  const trouble = observed.pods
    ?.filter((pod) => pod.metadata.namespace === metadata.namespace && !isDeleting(pod))
    .filter((pod) => pod.metadata.labels?.[RAY_CLUSTER_LABEL] === metadata.name)
    .map(troubleOf)
    .find(Boolean);
  if (trouble) return starting(trouble.reason, trouble.message);
  if (!status?.conditions?.length && !status?.state) {
    // KubeRay reports a spec that it refuses only in an Event, and writes no status.
    const refusal = observed.events?.findLast(
      ({ involvedObject, reason }) => involvedObject.uid === metadata.uid && reason?.startsWith("InvalidRayCluster"),
    );
    if (refusal) return { ...starting(refusal.reason ?? "", refusal.message ?? ""), state: "Failed" };
    return starting("AwaitingKubeRay", "KubeRay has not reported on the cluster yet");
  }
  const head = isHeadReady(cluster) ? "the head is ready" : "the head is starting";
  return starting("PodsStarting", `${head}; ${workers.ready} of ${workers.desired} workers are ready`);
}

function accessVerdict(cluster: RayCluster, observed: Observed): Verdict {
  const ready = (reason: string, message: string): Verdict => ({ state: "Ready", stage: "ready", reason, message });
  const pending = (reason: string, message: string): Verdict => ({ state: "Ready", stage: "route", reason, message });
  const dashboard = endpointOf(cluster, "dashboard", observed);
  const refused = [dashboard, endpointOf(cluster, "client", observed)].find((endpoint) => endpoint?.refusal);
  if (refused)
    return ready("RouteRefused", `the cluster is ready, but ${refused.object} was refused: ${refused.refusal}`);
  if (dashboard?.url) return ready("Ready", "the cluster is ready");
  if (dashboard) return pending("RoutePending", `no router has admitted ${dashboard.object} yet`);

  if (annotationOf(cluster, "tokenCheck") === "Pending") {
    return ready(
      "TokenCheckPending",
      "the cluster is ready; its dashboard gets a URL once it has refused a request with no token",
    );
  }
  const exposure = annotationOf(cluster, "exposure");
  if (exposure === undefined && annotationOf(cluster, "preparedBy") === PREPARED_BY_SLIPWAY) {
    return pending("AwaitingOperator", "the Slipway operator has not exposed the dashboard yet");
  }
  const why = /^None: (.*)/s.exec(exposure ?? "")?.[1];
  return ready("NotExposed", `the cluster is ready; its dashboard is reached by port-forward${why ? ` (${why})` : ""}`);
}
