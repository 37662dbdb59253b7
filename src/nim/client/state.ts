// Derives the status of a deployed model, for `deploy --wait`, `list` and `explain` alike. Pure.

import { type AppWrapper, hasFinished } from "../../api/appwrapper.js";
import { unmetGrant } from "../../api/grant-summary.js";
import {
  ENABLE_AUTH,
  type InferenceService,
  InferenceServices,
  SERVICE_LABEL,
  VISIBILITY_LABEL,
} from "../../api/kserve.js";
import { hasEnded, type Pod } from "../../api/pod.js";
import { STARTING_REASONS } from "../../api/pod-trouble.js";
import { causeOf } from "../../api/reasons.js";
import { findCondition, isConditionTrue } from "../../kube/conditions.js";
import { isDeleting } from "../../kube/objects.js";
import { shellQuote } from "../../support/shell.js";
import { SERVING_PORT } from "../serving-runtime.js";
import { SERVED_NAME_ANNOTATION, wasDeployed } from "./plan.js";
import type { NimStatus } from "./types.js";

const LOGIN_PROXIES = ["oauth-proxy", "kube-rbac-proxy"];

type Finding = Pick<NimStatus, "state" | "stage" | "reason" | "message">;
type PodCause = Pick<Finding, "reason" | "message">;

/** The objects of one namespace. */
export interface ServingObjects {
  readonly services?: readonly InferenceService[] | undefined;
  readonly wrappers?: readonly AppWrapper[] | undefined;
  readonly pods?: readonly Pod[] | undefined;
}

/** Every InferenceService, and every one that a wrapper from `deploy` has yet to create. */
export function modelStatuses({ services = [], wrappers = [], pods = [] }: ServingObjects): NimStatus[] {
  const queued = wrappers.filter(wasDeployed).flatMap((wrapper) => {
    const held = wrapper.spec.resources.GenericItems?.[0]?.generictemplate;
    if (held?.kind !== InferenceServices.kind || services.some(({ metadata }) => metadata.name === held.metadata.name))
      return [];
    const service = { ...held, metadata: { ...held.metadata, creationTimestamp: wrapper.metadata.creationTimestamp } };
    return [statusOf(service as unknown as InferenceService, inQueue(wrapper))];
  });
  const created = services.map((service) => {
    const own = pods.filter(({ metadata }) => metadata.labels?.[SERVICE_LABEL] === service.metadata.name);
    return statusOf(service, inKServe(service, own));
  });
  return [...queued, ...created].sort((a, b) => a.name.localeCompare(b.name));
}

function accessOf({ metadata: { labels, annotations } }: InferenceService): NimStatus["access"] {
  if (labels?.[VISIBILITY_LABEL] === "cluster-local") return "cluster";
  return (annotations?.[ENABLE_AUTH] ?? labels?.[ENABLE_AUTH]) === "true" ? "login" : "open";
}

function statusOf(service: InferenceService, finding: Finding): NimStatus {
  const { metadata, spec, status } = service;
  const access = accessOf(service);
  const url = access === "cluster" ? status?.address?.url : status?.url;
  const { model, minReplicas = 1 } = spec.predictor;
  return {
    name: metadata.name,
    model: model?.modelFormat.name ?? "",
    replicas: minReplicas,
    gpus: Number(model?.resources?.limits?.["nvidia.com/gpu"] ?? 0),
    createdAt: metadata.creationTimestamp,
    access,
    ...finding,
    ...(finding.state === "Ready" && { url, example: exampleCall(service, url) }),
  };
}

function inQueue(wrapper: AppWrapper): Finding {
  const buying = hasFinished(wrapper) ? undefined : unmetGrant(wrapper);
  const { reason = "AwaitingDispatcher", message = "the queue has not looked at it yet" } =
    buying ?? causeOf(wrapper) ?? {};
  return {
    state: hasFinished(wrapper) || buying?.phase === "Failed" ? "Failed" : "Waiting",
    stage: "machines",
    reason,
    message,
  };
}

function inKServe(service: InferenceService, pods: readonly Pod[]): Finding {
  const { conditions, modelStatus } = service.status ?? {};
  const lacksLogin = (pod: Pod): boolean => !pod.spec.containers.some(({ name }) => LOGIN_PROXIES.includes(name));
  if (accessOf(service) === "login" && pods.length > 0 && pods.every(lacksLogin)) {
    const message =
      "this KServe ignored the request for a login, so the model is open to anyone who reaches it. Undeploy it";
    return { state: "Failed", stage: "kserve", reason: "LoginMissing", message };
  }
  const ready = findCondition(conditions, "Ready");
  if (ready?.status === "True")
    return { state: "Ready", stage: "pods", reason: "Ready", message: "the model is served" };
  const failure = modelStatus?.lastFailureInfo;
  const said = failure?.message || ready?.message || ready?.reason || "waiting for KServe";
  const cause = podCause(pods);
  const transition = modelStatus?.transitionStatus ?? "";
  if (["InvalidSpec", "BlockedByFailedLoad"].includes(transition)) {
    const message = cause ? `${said} (${cause.message})` : said;
    return {
      state: "Failed",
      stage: cause ? "pods" : "kserve",
      reason: cause?.reason ?? failure?.reason ?? transition,
      message,
    };
  }
  return cause
    ? { state: "Waiting", stage: "pods", ...cause }
    : { state: "Waiting", stage: "kserve", reason: "AwaitingController", message: said };
}

/** What holds up one of these pods. A pod in trouble takes precedence over one that is only starting. */
export function podCause(pods: readonly Pod[]): PodCause | undefined {
  const live = pods.filter((pod) => !isDeleting(pod) && !hasEnded(pod));
  const causes = (live.length > 0 ? live : pods.filter((pod) => !isDeleting(pod))).map((pod) => {
    const { reason, message } = causeIn(pod);
    return { reason, message: `pod ${pod.metadata.name} ${message}` };
  });
  return causes.find(({ reason }) => reason !== "PodsStarting") ?? causes[0];
}

function causeIn({ status = {} }: Pod): PodCause {
  const scheduled = findCondition(status.conditions, "PodScheduled");
  if (scheduled?.status === "False") return { reason: "Unschedulable", message: `has no node: ${scheduled.message}` };
  if (status.reason) return { reason: status.reason, message: `was stopped: ${status.message ?? status.reason}` };
  for (const { state, lastState } of [...(status.initContainerStatuses ?? []), ...(status.containerStatuses ?? [])]) {
    const end = state?.terminated ?? (state?.waiting && lastState?.terminated);
    const { reason = end?.reason, message } = state?.waiting ?? {};
    if (end?.exitCode)
      return {
        reason: reason ?? "Error",
        message: `ended with ${end.reason ?? "an error"}, exit code ${end.exitCode}`,
      };
    if (reason && !end && !STARTING_REASONS.includes(reason)) return { reason, message: `is in ${reason}: ${message}` };
  }
  if (status.phase !== "Running")
    return {
      reason: "PodsStarting",
      message: hasEnded({ status }) ? "has ended" : "is pulling its image or attaching its volume",
    };
  return {
    reason: "PodsStarting",
    message: isConditionTrue(status.conditions, "Ready") ? "is running" : "is running, and not ready yet",
  };
}

function exampleCall(service: InferenceService, url: string | undefined): string {
  const { name, namespace, annotations } = service.metadata;
  const access = accessOf(service);
  const model = annotations?.[SERVED_NAME_ANNOTATION] ?? "";
  const base = access === "cluster" || !url ? `http://localhost:${SERVING_PORT}` : url;
  const curl = access === "login" ? 'curl -H "Authorization: Bearer $(oc whoami -t)"' : "curl";
  const body = JSON.stringify({ model, messages: [{ role: "user", content: "Hello" }], max_tokens: 64 });
  // Only language models have the chat endpoint. Every NIM answers on its health path.
  const call = /instruct|chat/.test(model)
    ? `${curl} ${shellQuote(`${base}/v1/chat/completions`)} -H 'Content-Type: application/json' -d ${shellQuote(body)}`
    : `${curl} ${shellQuote(`${base}/v1/health/ready`)}`;
  return base === url
    ? call
    : `kubectl port-forward -n ${namespace} deployment/${name}-predictor ${SERVING_PORT} &\n${call}`;
}
