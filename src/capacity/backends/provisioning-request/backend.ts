// The backend for Cluster Autoscaler and GKE. They own the Nodes: Slipway asks for all of a claim's at once, and
// borrows those that come.
import { type Taint, ZONE_LABEL } from "../../../api/core.js";
import { CLAIM_LABEL, isReleased, MachineClaims } from "../../../api/machine-claim.js";
import { OFFER_LABEL, typeOfGroup } from "../../../api/offers.js";
import { type PodTemplateObject, PodTemplates, ProvisioningRequests } from "../../../api/provisioning-request.js";
import { allow, READ } from "../../../api/rbac.js";
import { keyOf } from "../../../kube/objects.js";
import { matchesSelector } from "../../../kube/selector.js";
import { type Trigger, view, watch } from "../../../runtime/index.js";
import { digest } from "../../../support/json.js";
import { NodeView } from "../../views.js";
import type { Backend, BackendDefinition, Source } from "../backend.js";
import { resizeBorrowed } from "./requests.js";

const TYPE = "ProvisioningRequest";
/** The Node labels by which the clouds mark spot machines. */
const SPOT_LABELS = {
  "cloud.google.com/gke-spot": "true",
  "eks.amazonaws.com/capacityType": "SPOT",
  "kubernetes.azure.com/scalesetpriority": "spot",
};

const NodeGroups = view(PodTemplates, { labels: { matchLabels: { [OFFER_LABEL]: "true" } } });
const OwnRequests = view(ProvisioningRequests, {
  labels: { matchExpressions: [{ key: CLAIM_LABEL, operator: "Exists" }] },
});

/** When a Node goes, its claim is reconciled. When one joins, so is every claim that lacks a Node. */
const nodeComesOrGoes: Trigger = {
  view: NodeView,
  keys(before, after, cache): string[] {
    if (before && after) return [];
    const concerned = cache.list(MachineClaims).filter((claim) => {
      const { spec, status } = claim;
      const awaited = (_: unknown, at: number): boolean =>
        !isReleased(claim, at) && status?.machines[at]?.name === before?.metadata.name;
      return spec.backend.type === TYPE && spec.machines.some(awaited);
    });
    return concerned.map(keyOf);
  },
};

export const provisioningRequest: BackendDefinition = {
  name: "provisioning-request",
  types: [TYPE],
  switch: "autoscaler",
  rules: [PodTemplates, ProvisioningRequests].map((kind) => allow(READ, kind)),
  ownNamespaceRules: [PodTemplates, ProvisioningRequests].map((kind) => allow(["create", "delete"], kind)),
  sourceViews: [NodeGroups, OwnRequests],
  claimTriggers: [watch(OwnRequests, ({ metadata }) => [metadata.labels?.[CLAIM_LABEL]]), nodeComesOrGoes],
  create: ({ namespace }): Backend => ({
    async sources({ cache }, { required }): Promise<Source[] | undefined> {
      // Only the operator's namespace counts, or a tenant could offer machines.
      const groups = cache.list(NodeGroups, namespace);
      if (!cache.serves(OwnRequests) || (groups.length === 0 && !required)) return undefined;
      return groups.flatMap((group) => {
        const source = sourceOf(group);
        if (!source) return [];
        const members = cache
          .list(NodeView)
          .filter(({ labels }) => matchesSelector({ matchLabels: source.labels }, labels));
        return { ...source, nodes: members.map(keyOf) };
      });
    },
    resize: resizeBorrowed,
  }),
};

/** The template selects the labels of the group's Nodes, and tolerates their taints. */
export function sourceOf(group: PodTemplateObject): Source | undefined {
  const type = typeOfGroup(group);
  if (!type) return undefined;
  const { nodeSelector: labels = {}, tolerations = [] } = group.template.spec;
  return {
    backend: { type: TYPE },
    source: keyOf(group),
    revision: digest(labels),
    type,
    zone: labels[ZONE_LABEL],
    market: Object.entries(SPOT_LABELS).some(([key, value]) => labels[key] === value) ? "spot" : "on-demand",
    removable: true,
    // GKE and AKS keep back far more memory than OpenShift does.
    size: { visibleMemory: 0.85 },
    labels,
    taints: tolerations.flatMap(({ key, value, effect = "NoSchedule" }): Taint[] =>
      key ? [{ key, value, effect }] : [],
    ),
  };
}
