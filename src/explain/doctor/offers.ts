// What an admin has set up for Karpenter, for an autoscaler and for Kueue's ProvisioningRequests.
import { NODE_TYPE_LABEL } from "../../api/core.js";
import { type NodePool, NodePools } from "../../api/karpenter.js";
import { KUEUE_VERSIONS } from "../../api/kueue.js";
import { CATALOG_NAME, type CatalogOffer, MachineCatalogs } from "../../api/machine-catalog.js";
import { CLAIM_LABEL } from "../../api/machine-claim.js";
import { OWNER_LABEL } from "../../api/machine-grant.js";
import { OFFER_LABEL, TYPES_ANNOTATION, typeOfGroup, typesOfPool } from "../../api/offers.js";
import {
  OWNER_DETAIL,
  type PodTemplateObject,
  PodTemplates,
  ProvisioningRequests,
  SLIPWAY_CLASS,
} from "../../api/provisioning-request.js";
import type { KubeClient } from "../../kube/client.js";
import { findCondition } from "../../kube/conditions.js";
import { firstServed, serves } from "../../kube/discovery.js";
import { ifVisible } from "../../kube/errors.js";
import { keyOf } from "../../kube/objects.js";
import { type Finding, ok, warning } from "./finding.js";
import { visible } from "./visible.js";

const CHECK = "offers";
/** How long an autoscaler may take to answer a request. It looks at them every ten seconds. */
const ANSWER_MS = 60_000;

/** The catalog's offers. Undefined if there is no catalog to compare with. */
type Offers = readonly CatalogOffer[] | undefined;

/** Says nothing of what the cluster does not have or the caller may not see. */
export async function checkOffers(client: KubeClient, operatorNamespace: string): Promise<Finding[]> {
  const offers = (await ifVisible(client.get(MachineCatalogs, { name: CATALOG_NAME })))?.catalog?.offers;
  const findings = await Promise.all([
    checkNodePools(client, offers),
    checkNodeGroups(client, offers, operatorNamespace),
    checkRequests(client, operatorNamespace),
    checkRequestConfigs(client),
  ]);
  return findings.flat();
}

async function checkNodePools(client: KubeClient, offers: Offers): Promise<Finding[]> {
  const pools = (await visible(client, NodePools)) ?? [];
  const offered = pools.filter(({ metadata }) => metadata.labels?.[OFFER_LABEL] === "true");
  if (pools.length === 0 || offered.length > 0) return offered.map((pool) => judgeNodePool(pool, offers));
  const remedy = `To take machines from one: kubectl label nodepool NAME ${OFFER_LABEL}=true`;
  return [warning(CHECK, "none of Karpenter's NodePools is offered to Slipway", remedy)];
}

function judgeNodePool(pool: NodePool, offers: Offers): Finding {
  const { name } = pool.metadata;
  if (typesOfPool(pool).length === 0) {
    const remedy = `Name them: kubectl annotate nodepool ${name} ${TYPES_ANNOTATION}=TYPE,TYPE`;
    return warning(CHECK, `NodePool ${name} names no instance types, so it offers none`, remedy);
  }
  const ready = findCondition(pool.status?.conditions, "Ready");
  if (ready?.status === "False") {
    const message = `NodePool ${name} is not ready: ${ready.message || ready.reason}`;
    return warning(CHECK, message, `See: kubectl describe nodepool ${name}`);
  }
  const own = offers?.filter(({ source }) => source.startsWith(`${name}/`));
  return judgeOffers(`NodePool ${name}`, own, "karpenter");
}

async function checkNodeGroups(client: KubeClient, offers: Offers, operatorNamespace: string): Promise<Finding[]> {
  const groups = (await visible(client, PodTemplates, { labelSelector: `${OFFER_LABEL}=true` })) ?? [];
  if (groups.length > 0 && !(await serves(client, ProvisioningRequests))) {
    const remedy = "Install their CRD, and run Cluster Autoscaler with --enable-provisioning-requests.";
    return [warning(CHECK, "node groups are offered, but ProvisioningRequests are not served here", remedy)];
  }
  return groups.map((group) => judgeNodeGroup(group, offers, operatorNamespace));
}

function judgeNodeGroup(group: PodTemplateObject, offers: Offers, operatorNamespace: string): Finding {
  const what = `PodTemplate ${keyOf(group)}`;
  if (group.metadata.namespace !== operatorNamespace) {
    const remedy = `If an admin meant to offer it, create it in ${operatorNamespace}.`;
    return warning(CHECK, `${what} is outside the operator's namespace, so it offers nothing`, remedy);
  }
  if (!typeOfGroup(group)) {
    const remedy = `Add ${NODE_TYPE_LABEL} to its nodeSelector.`;
    return warning(CHECK, `${what} names no instance type, so it offers nothing`, remedy);
  }
  const own = offers?.filter(({ source }) => source === keyOf(group));
  return judgeOffers(what, own, "autoscaler");
}

function judgeOffers(what: string, offers: Offers, setting: string): Finding {
  if (!offers) return ok(CHECK, `${what} is offered to Slipway`);
  if (offers.length === 0) {
    const remedy = `Check that capacity.${setting} is true, and that capacity.backend names no other backend.`;
    return warning(CHECK, `${what} is labelled ${OFFER_LABEL}, but the operator has no offer from it`, remedy);
  }
  const typesOf = (some: readonly CatalogOffer[]): string => [...new Set(some.map(({ type }) => type))].join(", ");
  const unsized = offers.filter(({ node }) => !((node.allocatable.cpu ?? 0) > 0));
  if (unsized.length === 0) return ok(CHECK, `${what} offers ${typesOf(offers)}`);
  const message = `${what} has types that cannot be bought, since their size is not known: ${typesOf(unsized)}`;
  return warning(CHECK, message, "State their cpu, memory and gpus in capacity.machineTypes.");
}

async function checkRequests(client: KubeClient, namespace: string): Promise<Finding[]> {
  const requests = (await visible(client, ProvisioningRequests, { namespace, labelSelector: CLAIM_LABEL })) ?? [];
  return requests
    .filter(({ status }) => !status?.conditions?.length)
    .filter(({ metadata }) => Date.now() - Date.parse(metadata.creationTimestamp ?? "") > ANSWER_MS)
    .map((request) =>
      warning(
        CHECK,
        `no autoscaler has answered ProvisioningRequest ${keyOf(request)} of the class ${request.spec.provisioningClassName}`,
        "Run Cluster Autoscaler with --enable-provisioning-requests, or name a class that your autoscaler serves.",
      ),
    );
}

async function checkRequestConfigs(client: KubeClient): Promise<Finding[]> {
  const versions = KUEUE_VERSIONS.map(({ ProvisioningRequestConfigs }) => ProvisioningRequestConfigs);
  const kind = await firstServed(client, versions);
  const served = versions.find((one) => one === kind);
  const configs = (served && (await visible(client, served))) ?? [];
  return configs
    .filter(({ spec }) => spec.provisioningClassName === SLIPWAY_CLASS)
    .map(({ metadata, spec }) => {
      const what = `ProvisioningRequestConfig ${metadata.name}`;
      const pins = spec.podSetUpdates?.nodeSelector?.some(
        ({ key, valueFromProvisioningClassDetail: detail }) => key === OWNER_LABEL && detail === OWNER_DETAIL,
      );
      if (pins && !spec.podSetMergePolicy) return ok(CHECK, `${what} gets its machines from Slipway`);
      return warning(
        CHECK,
        `${what} does not send all of a workload's pods to the machines that are bought for it`,
        `Leave out podSetMergePolicy, and set podSetUpdates.nodeSelector to [{key: ${OWNER_LABEL}, valueFromProvisioningClassDetail: ${OWNER_DETAIL}}].`,
      );
    });
}
