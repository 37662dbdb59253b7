// How KubeRay's releases differ, in the ways that matter to those who write its objects.
import type { CustomResourceDefinition } from "../../../api/crd.js";
import { looseCrd } from "../../crds.js";
import { RayClusters, RayJobs } from "./kinds.js";

export interface Release {
  /** From 1.5.1. Before, the CRDs lack `authOptions`, so the API server drops it. */
  readonly tokenAuth: boolean;
  /** From 1.5, a RayJob with a cluster of its own has the Service `JOB-head-svc`. */
  readonly jobService: boolean;
  /** From 1.4. Before, the head Service's name is cut like any other. */
  readonly wholeServiceName: boolean;
  /** In 1.1 a cluster's status has no conditions, no count of ready workers and no names. */
  readonly fullStatus: boolean;
}

export const RELEASES = {
  "1.7": { tokenAuth: true, jobService: true, wholeServiceName: true, fullStatus: true },
  "1.4": { tokenAuth: false, jobService: false, wholeServiceName: true, fullStatus: true },
  "1.1": { tokenAuth: false, jobService: false, wholeServiceName: false, fullStatus: false },
} as const satisfies Record<string, Release>;

const OLD_CLUSTER_FIELDS = [
  "headGroupSpec",
  "workerGroupSpecs",
  "rayVersion",
  "suspend",
  "enableInTreeAutoscaling",
  "autoscalerOptions",
  "gcsFaultToleranceOptions",
];

/** CRDs that keep only those fields of a cluster's spec that came before token auth. */
export function crdsWithoutTokenAuth(): CustomResourceDefinition[] {
  const anything = { "x-kubernetes-preserve-unknown-fields": true };
  const open = (properties: object): object => ({ type: "object", ...anything, properties });
  const cluster = { type: "object", properties: Object.fromEntries(OLD_CLUSTER_FIELDS.map((it) => [it, anything])) };
  const withSpec = (crd: CustomResourceDefinition, spec: object): CustomResourceDefinition => {
    const schema = { openAPIV3Schema: { ...open({ spec }) } };
    return { ...crd, spec: { ...crd.spec, versions: crd.spec.versions.map((version) => ({ ...version, schema })) } };
  };
  return [withSpec(looseCrd(RayClusters), cluster), withSpec(looseCrd(RayJobs), open({ rayClusterSpec: cluster }))];
}
