// Prices a workload before it exists, with the same planning functions that the operator buys with.
import { type AppWrapper, AppWrappers, AUTO_MACHINE_TYPES, MACHINE_TYPES_LABEL } from "../../api/appwrapper.js";
import { LimitRanges } from "../../api/quota.js";
import type { Quote } from "../../api/quote.js";
import { ResourceClaimTemplates, type RuntimeClass } from "../../api/scheduling.js";
import type { KubeClient } from "../../kube/client.js";
import { ifVisible } from "../../kube/errors.js";
import type { KubeObject, Manifest } from "../../kube/objects.js";
import { asObjects } from "../../placement/fields.js";
import { containerDefaults } from "../../placement/pod-request.js";
import { templatesOf } from "../../placement/templates.js";
import { groupBy, sum } from "../../support/collections.js";
import { valueAt } from "../../support/json.js";
import { offerOf } from "../offers/catalog.js";
import { type Admission, admittedGroups, marketOf } from "../plan/admitted.js";
import { type Order, Refusal } from "../plan/candidates.js";
import { planGang } from "../plan/gang.js";
import { servedGroups } from "../plan/wrapper-groups.js";
import { readPublished } from "./published.js";

export async function quote(client: KubeClient, manifest: Manifest, namespace: string): Promise<Quote> {
  const [{ catalog, report }, limitRanges = [], templates = []] = await Promise.all([
    readPublished(client, namespace),
    ifVisible(client.list(LimitRanges, { namespace })),
    ifVisible(client.list(ResourceClaimTemplates, { namespace })),
  ]);
  const named = <T extends KubeObject>(objects: readonly T[], name: string): T | undefined =>
    objects.find(({ metadata }) => metadata.name === name);
  const cluster: Admission = {
    nodeSelector: report.nodeSelector,
    runtimeClass: (name) => named(catalog.runtimeClasses as object as RuntimeClass[], name),
    claimTemplate: (name) => named(templates, name),
    // A tenant cannot read volumes, so the zone that one imposes is not part of a quote.
    volumeTerms: () => [],
  };
  const wrapper = asWrapper(manifest);
  const { apiVersion, kind } = AppWrappers;
  const owner = { apiVersion, kind, namespace, name: manifest.metadata.name, uid: "quote", createdAt: "" };
  const offers = catalog.offers.map(offerOf);
  const { groups, denial } = admittedGroups(cluster, owner, () =>
    servedGroups(wrapper, {
      types: new Set(offers.map(({ type }) => type)),
      market: marketOf(wrapper.metadata.annotations, report.rules),
      defaults: containerDefaults(limitRanges),
    }),
  );
  const refused = ({ reason, message }: NonNullable<Quote["refusal"]>): Quote => {
    return { machines: [], pricePerHour: null, refusal: { reason, message } };
  };
  if (denial) return refused(denial);
  const { allowedTypes, budget } = report.rules;
  const tenancy = { uid: owner.uid, nodeLabels: undefined, daemonSets: [] };
  try {
    const choice = { ...tenancy, offers, allowedTypes, avoid: [], needsPrice: budget?.cost !== undefined };
    return quoteOf(planGang(groups, choice).orders);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    return refused(catalog.outage ? { reason: "NoBackend", message: catalog.outage } : error);
  }
}

function quoteOf(orders: readonly Order[]): Quote {
  const machines = [...groupBy(orders, ({ offer }) => offer)].map(([{ type, zone = null, market, price }, alike]) => {
    const count = sum(alike.map((order) => order.count));
    return { type, zone, market, count, pricePerHour: price?.perHour ?? null, priceOrigin: price?.origin ?? null };
  });
  const total = sum(machines.map(({ count, pricePerHour }) => count * (pricePerHour ?? Number.NaN)));
  return { machines, pricePerHour: Number.isNaN(total) ? null : Math.round(total * 1e6) / 1e6 };
}

/**
 * Presents any workload as an AppWrapper. Under Kueue the pods' own selectors name the types, and their annotations
 * name the market.
 */
function asWrapper(manifest: Manifest): AppWrapper {
  if (manifest.apiVersion === AppWrappers.apiVersion) return manifest as KubeObject as AppWrapper;
  const components = asObjects(valueAt(manifest, ["spec", "components"]), "spec.components");
  const items = (components.length > 0 ? components.map(({ template }) => template) : [manifest]) as Manifest[];
  const annotations = items.flatMap(templatesOf).map(({ template }) => valueAt(template, ["metadata", "annotations"]));
  return {
    metadata: {
      ...manifest.metadata,
      labels: { [MACHINE_TYPES_LABEL]: AUTO_MACHINE_TYPES },
      annotations: Object.assign({}, ...annotations),
    },
    spec: { resources: { GenericItems: items.map((generictemplate) => ({ generictemplate })) } },
  };
}
