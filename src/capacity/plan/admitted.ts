// Completes a pod group with what the cluster adds to its pods: admission's defaults, volumes' zones and devices.
import { MARKET_ANNOTATION, MARKETS, type MarketChoice } from "../../api/appwrapper.js";
import type { NamespaceRules } from "../../api/machine-catalog.js";
import type { OwnerRef } from "../../api/machine-grant.js";
import { DEVICE_CLASS_PREFIX, type ResourceClaimTemplate, type RuntimeClass } from "../../api/scheduling.js";
import type { StringMap } from "../../kube/objects.js";
import { type Amounts, addTo, amountsOf, plus, UNIT } from "../../placement/amounts.js";
import { bothOf } from "../../placement/demand.js";
import { asObjects } from "../../placement/fields.js";
import { pinned } from "../../placement/pinning.js";
import { InvalidInputError } from "../../support/errors.js";
import { valueAt } from "../../support/json.js";
import type { Denial, NeedGroup } from "./snapshot.js";

/** The cluster's settings and objects that change the pods of one namespace when they are admitted. */
export interface Admission {
  /** The node selector that the namespace adds to its pods, as `a=b,c=d`. */
  readonly nodeSelector: string | undefined;
  runtimeClass(name: string): RuntimeClass | undefined;
  claimTemplate(name: string): ResourceClaimTemplate | undefined;
  /** The Nodes that each volume of a claim can be used on. Undefined if there is no such claim. */
  volumeTerms(claim: string): Array<NonNullable<NeedGroup["terms"]>> | undefined;
}

/**
 * The most pod groups in one workload. It is far above real use, and low enough that planning one never delays the
 * others.
 */
const MAX_GROUPS = 256;

export function marketOf(annotations: StringMap | undefined, rules: NamespaceRules): MarketChoice {
  const asked = annotations?.[MARKET_ANNOTATION] ?? rules.market ?? "on-demand";
  const market = MARKETS.find((name) => name === asked);
  if (market) return market;
  throw new InvalidInputError(`the annotation ${MARKET_ANNOTATION} must be one of ${MARKETS.join(", ")}`);
}

/** An owner's groups as its pods will be once they are admitted, or why no machine may be bought for them. */
export function admittedGroups(
  cluster: Admission,
  owner: OwnerRef,
  read: () => NeedGroup[],
): { groups: NeedGroup[]; denial?: Denial | undefined } {
  try {
    const groups = read();
    if (groups.length > MAX_GROUPS)
      throw new InvalidInputError(`machines are bought for at most ${MAX_GROUPS} pod groups`);
    const missing = groups
      .filter(({ count }) => count > 0)
      .flatMap(claimNames)
      .find((name) => !cluster.volumeTerms(name));
    const message = `Its pods mount the PersistentVolumeClaim ${missing}, which does not exist.`;
    return {
      groups: groups.map((group) => admitted(group, cluster, owner)),
      denial: missing === undefined ? undefined : { phase: "Waiting", reason: "VolumeMissing", message },
    };
  } catch (error) {
    if (!(error instanceof InvalidInputError)) throw error;
    return { groups: [], denial: { phase: "Failed", reason: "InvalidRequest", message: error.message } };
  }
}

function admitted(group: NeedGroup, cluster: Admission, owner: OwnerRef): NeedGroup {
  const { runtimeClassName, overhead } = group.spec;
  const runtime = typeof runtimeClassName === "string" ? cluster.runtimeClass(runtimeClassName) : undefined;
  const project = (cluster.nodeSelector ?? "").split(",").map((pair) => pair.trim().split("="));
  const volumeTerms = claimNames(group).flatMap((name) => cluster.volumeTerms(name) ?? []);
  const { nodeSelector, tolerations, terms } = pinned(group, { nodeSelector: {}, tolerations: [] }, owner);
  const devices = devicesOf(group, cluster);
  return {
    ...group,
    requests: plus(group.requests, overhead ? {} : amountsOf(runtime?.overhead?.podFixed), devices),
    nodeSelector: {
      ...Object.fromEntries(project.filter((pair) => pair.length === 2)),
      ...runtime?.scheduling?.nodeSelector,
      ...nodeSelector,
    },
    tolerations: [...tolerations, ...(runtime?.scheduling?.tolerations ?? [])],
    terms: volumeTerms.reduce(bothOf, terms),
    implied: { requests: devices, terms: volumeTerms.reduce(bothOf, undefined) },
  };
}

function claimNames({ spec }: NeedGroup): string[] {
  const names = asObjects(spec.volumes, "volumes").map((volume) =>
    valueAt(volume, ["persistentVolumeClaim", "claimName"]),
  );
  return names.filter((name) => typeof name === "string");
}

/** The devices that one pod claims through DRA, counted as a resource for each class. */
function devicesOf({ spec, name, type }: NeedGroup, cluster: Admission): Amounts {
  const devices: Record<string, number> = {};
  for (const { resourceClaimTemplateName: template } of asObjects(spec.resourceClaims, "resourceClaims")) {
    const refuse = (why: string): Error => new InvalidInputError(`No machine can be chosen for ${name}: ${why}.`);
    if (typeof template !== "string") throw refuse("its pods share a ResourceClaim");
    const found = cluster.claimTemplate(template);
    if (!found) throw refuse(`the ResourceClaimTemplate ${template} does not exist`);
    for (const { exactly } of found.spec.spec.devices?.requests ?? []) {
      if (!exactly || exactly.allocationMode === "All" || exactly.adminAccess)
        throw refuse(`${template} asks for no exact number of devices`);
      if (exactly.selectors?.length && type === undefined)
        throw refuse(`${template} selects devices, so it must name a machine type`);
      addTo(devices, { [`${DEVICE_CLASS_PREFIX}${exactly.deviceClassName}`]: UNIT }, exactly.count ?? 1);
    }
  }
  return devices;
}
