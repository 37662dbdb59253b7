import { type Node, Nodes, type Taint } from "../../api/core.js";
import { hasEnded, type Pod, Pods } from "../../api/pod.js";
import { PodTemplates, type ProvisioningRequest, ProvisioningRequests } from "../../api/provisioning-request.js";
import type { KubeClient } from "../../kube/client.js";
import { isConditionTrue } from "../../kube/conditions.js";
import { controllerOf, type Stored, type StringMap } from "../../kube/objects.js";
import { matchesSelector } from "../../kube/selector.js";
import {
  type Context,
  type Controller,
  defineController,
  type ObjectContext,
  type Result,
  requeueAfter,
} from "../../runtime/index.js";
import { immutableCrd } from "../crds.js";
import { REGION } from "./cluster-config.js";
import type { Kubelets } from "./kubelets.js";
import type { InstanceSize } from "./machine-providers.js";
import { GPU } from "./node-agents.js";
import { cloudLabels } from "./node-shape.js";
import type { StandIn } from "./stand-in.js";

export const NODE_GROUP_LABEL = "sandbox.slipway.dev/node-group";
const ATOMIC = "best-effort-atomic-scale-up.autoscaling.x-k8s.io";
const QUEUED = "queued-provisioning.gke.io";
/** On a Node: the uid of the request that has booked it. */
const BOOKED = "sandbox.slipway.dev/booked";
const TO_BE_DELETED = { key: "ToBeDeletedByClusterAutoscaler", effect: "NoSchedule" };
const SCAN_MS = 300;

export interface NodeGroup {
  readonly type: string;
  readonly size: InstanceSize;
  readonly taints?: Taint[];
  /** Its maximum size is reached. */
  soldOut?: boolean;
}

/**
 * Stands in for Cluster Autoscaler's and GKE's answers to ProvisioningRequests, and for their scale-down, which here
 * takes a moment instead of ten minutes. It adds no Nodes for pending pods.
 */
export class Autoscaler implements StandIn {
  readonly replaceable = "autoscaler";
  readonly crds = [immutableCrd(ProvisioningRequests)];
  /** By the value of `NODE_GROUP_LABEL` on their Nodes. */
  readonly groups = new Map<string, NodeGroup>();
  readonly #kubelets: Kubelets;

  constructor(kubelets: Kubelets) {
    this.#kubelets = kubelets;
  }

  reset(): void {
    this.groups.clear();
  }

  controllers(): Controller[] {
    return [
      defineController(ProvisioningRequests, {
        name: "autoscaler-up",
        concurrency: 1,
        reconcile: (request, context) => this.#provision(request, context),
      }),
      defineController(Nodes, { name: "autoscaler-down", reads: [ProvisioningRequests], reconcile: scaleDown }),
    ];
  }

  async #provision(request: Stored<ProvisioningRequest>, context: ObjectContext<ProvisioningRequest>): Promise<void> {
    const { client, report } = context;
    const { metadata, spec, status } = request;
    const [podSet] = spec.podSets;
    if (![ATOMIC, QUEUED].includes(spec.provisioningClassName) || !podSet || status?.conditions) return;
    const accepted = { type: "Accepted", status: "True", reason: "Accepted" } as const;
    const found = await client.find(PodTemplates, { ...podSet.podTemplateRef, namespace: metadata.namespace });
    if (!found) {
      const failed = { type: "Failed", status: "True", reason: "FailedToCreatePods" } as const;
      return report({ conditions: [{ ...failed, message: "its PodTemplate does not exist" }] });
    }
    const [name, group] = [...this.groups].find(([key, one]) => holds(key, one, found.template.spec)) ?? [];
    if (!name || !group || group.soldOut) {
      const refused = { type: "Provisioned", status: "False", reason: "CapacityIsNotFound" } as const;
      return report({ conditions: [accepted, { ...refused, message: "Capacity is not found, CA will try later" }] });
    }
    const queued = spec.provisioningClassName === QUEUED;
    const labels = {
      ...labelsOf(name, group),
      ...(queued && { "autoscaling.gke.io/provisioning-request": metadata.uid }),
    };
    for (let index = 0; index < podSet.count; index++) {
      const node = { name: `${name}-${metadata.uid.slice(0, 8)}-${index}`, annotations: { [BOOKED]: metadata.uid } };
      if (await client.find(Nodes, node)) continue;
      await this.#kubelets.join({ ...group.size, ...node, labels, taints: group.taints, profile: "eks" });
    }
    await report({
      conditions: [accepted, { type: "Provisioned", status: "True", reason: "CapacityIsProvisioned" }],
      provisioningClassDetails: queued ? { ResizeRequestName: metadata.uid } : undefined,
    });
  }
}

function labelsOf(name: string, { type }: NodeGroup): StringMap {
  return { ...cloudLabels(type, REGION, `${REGION}a`), [NODE_GROUP_LABEL]: name };
}

function holds(name: string, group: NodeGroup, { nodeSelector, tolerations = [], containers }: Pod["spec"]): boolean {
  return (
    matchesSelector({ matchLabels: nodeSelector }, labelsOf(name, group)) &&
    (group.taints ?? []).every(({ key }) => tolerations.some((one) => one.key === key)) &&
    containers.every(({ resources }) => Number(resources?.requests?.[GPU] ?? 0) <= group.size.gpus)
  );
}

/** Removes a Node that is neither booked, protected nor in use. */
async function scaleDown(node: Stored<Node>, { cache, client }: Context): Promise<Result> {
  const { name, resourceVersion, annotations = {} } = node.metadata;
  if (!annotations[BOOKED] || annotations["cluster-autoscaler.kubernetes.io/scale-down-disabled"] === "true") return;
  const request = cache.list(ProvisioningRequests).find(({ metadata }) => metadata.uid === annotations[BOOKED]);
  const booked = request && !isConditionTrue(request.status?.conditions, "BookingExpired");
  if (booked || (await isInUse(client, name))) return requeueAfter(SCAN_MS);
  // An earlier try may have left the taint, and the API server refuses a second one.
  const others = (node.spec?.taints ?? []).filter(({ key }) => key !== TO_BE_DELETED.key);
  // The write fails if someone has protected the Node since it was read.
  await client.patch(Nodes, node, { metadata: { resourceVersion }, spec: { taints: [...others, TO_BE_DELETED] } });
  await client.delete(Nodes, node);
}

async function isInUse(client: KubeClient, node: string): Promise<boolean> {
  const pods = await client.list(Pods, { fieldSelector: `spec.nodeName=${node}` });
  return pods.some((pod) => !hasEnded(pod) && controllerOf(pod)?.kind !== "DaemonSet");
}
