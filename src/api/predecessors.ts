// MCAD and InstaScale act on the same objects as queue and capacity, which stay passive while they run.
import { type KubeObject, keyOf } from "../kube/objects.js";
import type { Deployment } from "./workloads.js";

/** Only these namespaces count, or any tenant could stop the queue by naming a Deployment. */
export const PREDECESSOR_NAMESPACES: readonly string[] = [
  "kube-system",
  "instascale-system",
  "opendatahub",
  "redhat-ods-applications",
  "openshift-operators",
];

export interface Predecessor {
  /** It is MCAD, or has it built in. */
  readonly dispatches: boolean;
}

/** What a Deployment is to Slipway, if it is a running MCAD, InstaScale or CodeFlare operator. */
export function asPredecessor({ metadata, spec }: Deployment): Predecessor | undefined {
  if (spec.replicas === 0) return undefined;
  if (/^(mcad-controller|codeflare-operator-manager)/.test(metadata.name)) return { dispatches: true };
  return metadata.name.startsWith("instascale") ? { dispatches: false } : undefined;
}

/** The name of the first of `deployments` that is in one of `namespaces`. */
export function firstIn(namespaces: readonly string[], deployments: readonly KubeObject[]): string | undefined {
  return deployments.filter(({ metadata }) => namespaces.includes(metadata.namespace ?? "")).map(keyOf)[0];
}
