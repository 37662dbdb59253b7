// Asks an autoscaler for the machines that a claim lacks.
import { HOSTNAME_LABEL } from "../../../api/core.js";
import { OWNER_LABEL } from "../../../api/machine-grant.js";
import { CLASS_ANNOTATION } from "../../../api/offers.js";
import type { PodTemplate } from "../../../api/pod.js";
import {
  ATOMIC_CLASS,
  type PodTemplateObject,
  PodTemplates,
  type ProvisioningRequest,
  ProvisioningRequests,
} from "../../../api/provisioning-request.js";
import type { KubeClient } from "../../../kube/client.js";
import { findCondition, isConditionTrue } from "../../../kube/conditions.js";
import { isRefusal } from "../../../kube/errors.js";
import type { Kind } from "../../../kube/kind.js";
import { type ObjectRef, refOf, type Stored } from "../../../kube/objects.js";
import { withLabels } from "../../../kube/selector.js";
import { UNIT } from "../../../placement/amounts.js";
import type { Context } from "../../../runtime/index.js";
import { digest } from "../../../support/json.js";
import type { Claim, Fleet, Goal } from "../backend.js";
import { claimLabels } from "../sets/machines.js";
import { borrowNodes, keepOrReturnNodes } from "./nodes.js";

/** How often to poll, since no event says that a Node of the group has become empty. */
const POLL_MS = 5000;
/** GKE names the Nodes of a request in this detail, and labels them with it. */
const GKE = { detail: "ResizeRequestName", label: "autoscaling.gke.io/provisioning-request" };

export async function resizeBorrowed(claim: Claim, goal: Goal, { client }: Context): Promise<Fleet> {
  const { namespace } = refOf(claim.spec.offer.source);
  const own = { namespace, labelSelector: withLabels(claimLabels(claim)) };
  if (goal.count === 0) {
    // The request is deleted, because the autoscaler counts its Nodes as booked and keeps them while it exists.
    for (const kind of [ProvisioningRequests, PodTemplates] as Kind[])
      for (const object of await client.list(kind, own)) await client.delete(kind, object);
  }
  const machines = await keepOrReturnNodes(client, claim, goal);
  if (goal.count === 0) return { machines, progress: machines.length > 0 ? "accepted" : "gone" };
  const fleet: Fleet = { machines, progress: "accepted" };
  const missing = goal.count - machines.filter(({ deleting }) => !deleting).length;
  if (missing <= 0) return fleet;

  // A ProvisioningRequest is answered only once, so each lost machine needs a request with a new name.
  const losses = claim.status?.machines.flatMap(({ lostAt }, index) => (lostAt ? [index, lostAt] : [])) ?? [];
  const name = [claim.metadata.name, ...(losses.length > 0 ? [digest(losses, 5)] : [])].join("-");
  const requests = await client.list(ProvisioningRequests, own);
  const request = requests.find(({ metadata }) => metadata.name === name);
  if (!request) {
    for (const earlier of requests.filter((one) => !isProvisioned(one)))
      await client.delete(ProvisioningRequests, earlier);
    return { ...fleet, failure: await createRequest(client, claim, { name, namespace }, missing) };
  }
  const { conditions, provisioningClassDetails: details } = request.status ?? {};
  const aboutRequest = (text: string | undefined): string => `ProvisioningRequest ${name}: ${text}`;
  const ended = ["Failed", "CapacityRevoked"].find((type) => isConditionTrue(conditions, type));
  if (ended) return { ...fleet, failure: aboutRequest(findCondition(conditions, ended)?.message) };
  if (!isProvisioned(request)) {
    const { reason, message = "no autoscaler has answered it" } = findCondition(conditions, "Provisioned") ?? {};
    // Cluster Autoscaler would retry this group for days. Failing now lets the allocator try another group.
    if (reason === "CapacityIsNotFound") return { ...fleet, failure: aboutRequest(message) };
    return { ...fleet, note: { reason: "Booting", message: aboutRequest(message) } };
  }

  const { template } = await client.get(PodTemplates, { name, namespace });
  const resize = details?.[GKE.detail];
  const labels = { ...template.spec.nodeSelector, ...(resize ? { [GKE.label]: resize } : {}) };
  const borrowed = await borrowNodes(client, claim, labels, missing);
  return { ...fleet, machines: [...machines, ...borrowed], pollMs: borrowed.length < missing ? POLL_MS : undefined };
}

function isProvisioned({ status }: Stored<ProvisioningRequest>): boolean {
  return isConditionTrue(status?.conditions, "Provisioned");
}

/** Creates the ProvisioningRequest and its PodTemplate. Returns the cause if they cannot be made. */
async function createRequest(
  client: KubeClient,
  claim: Claim,
  ref: ObjectRef,
  count: number,
): Promise<string | undefined> {
  const { source } = claim.spec.offer;
  const group = await client.find(PodTemplates, refOf(source));
  if (!group) return `PodTemplate ${source} no longer exists`;
  const metadata = { ...ref, labels: claimLabels(claim) };
  const provisioningClassName = group.metadata.annotations?.[CLASS_ANNOTATION] ?? ATOMIC_CLASS;
  try {
    if (!(await client.find(PodTemplates, ref))) {
      await client.create(PodTemplates, {
        metadata: { ...ref, labels: { ...withoutOurs(group), ...metadata.labels } },
        template: wholeMachinePod(group.template, claim),
      });
    }
    const podSets = [{ count, podTemplateRef: { name: ref.name } }];
    await client.create(ProvisioningRequests, { metadata, spec: { provisioningClassName, podSets } });
  } catch (error) {
    if (!isRefusal(error)) throw error;
    return error.message;
  }
  return undefined;
}

function withoutOurs({ metadata }: PodTemplateObject): Record<string, string> {
  return Object.fromEntries(Object.entries(metadata.labels ?? {}).filter(([key]) => !key.startsWith("slipway.dev/")));
}

/**
 * A pod template that stands for one whole machine. No pod is ever made from it. The autoscaler adds a Node for each
 * such pod, since they share no Node and fit on no busy one.
 */
function wholeMachinePod({ spec }: PodTemplate, claim: Claim): PodTemplate {
  const labels = claimLabels(claim);
  const allocatable = claim.spec.offer.node?.allocatable ?? {};
  const devices = Object.fromEntries(
    claim.spec.resources.map((name) => [name, `${(allocatable[name] ?? UNIT) / UNIT}`]),
  );
  // The rest is left for DaemonSets, which the autoscaler adds by itself.
  const requests = { ...devices, cpu: `${Math.floor((allocatable.cpu ?? 0) * 0.6)}m` };
  const apart = { labelSelector: { matchLabels: labels }, topologyKey: HOSTNAME_LABEL };
  return {
    metadata: { labels },
    spec: {
      nodeSelector: spec.nodeSelector,
      // The autoscaler may use a borrowed Node, with our taint, as its template for the group's new Nodes.
      tolerations: [...(spec.tolerations ?? []), { key: OWNER_LABEL, operator: "Exists" }],
      affinity: { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [apart] } },
      containers: [{ name: "machine", image: spec.containers[0]?.image, resources: { requests, limits: devices } }],
    },
  };
}
