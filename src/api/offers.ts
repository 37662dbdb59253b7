// How an admin offers Slipway a NodePool, or one of an autoscaler's node groups.
import { NODE_TYPE_LABEL } from "./core.js";
import type { NodePool } from "./karpenter.js";
import type { PodTemplateObject } from "./provisioning-request.js";

/** Label, `"true"` on a NodePool or on a PodTemplate that describes a node group. */
export const OFFER_LABEL = "slipway.dev/offer";
/** Annotation on a NodePool: the types to offer, separated by commas. */
export const TYPES_ANNOTATION = "slipway.dev/instance-types";
/** Annotation on a node group's PodTemplate: the class of its requests. */
export const CLASS_ANNOTATION = "slipway.dev/provisioning-class";

/** No object lists what Karpenter could launch, so a pool offers only the types that it names. */
export function typesOfPool({ metadata, spec }: NodePool): string[] {
  const required = spec.template.spec.requirements.find(
    ({ key, operator }) => key === NODE_TYPE_LABEL && operator === "In",
  );
  const named = metadata.annotations?.[TYPES_ANNOTATION]?.split(",") ?? required?.values ?? [];
  return [...new Set(named.map((type) => type.trim()).filter(Boolean))];
}

export function typeOfGroup({ template }: PodTemplateObject): string | undefined {
  return template.spec?.nodeSelector?.[NODE_TYPE_LABEL];
}
