import * as z from "zod";
import type { CustomResourceDefinition } from "../api/crd.js";
import { crdFor, intOrString } from "../api/crd-schema.js";
import {
  NUMA_OPERATOR_NAME,
  NUMA_SCHEDULER_NAME,
  NumaResourcesOperators,
  NumaResourcesSchedulers,
} from "../api/numa.js";
import { numaOperatorSchema, numaSchedulerSchema } from "../api/numa-schema.js";
import { NodeResourceTopologies } from "../api/topology.js";
import type { Kind } from "../kube/kind.js";
import type { Manifest } from "../kube/objects.js";

type Crd = CustomResourceDefinition & Manifest;

export function numaCrds(): Crd[] {
  return [
    singletonCrd(NumaResourcesOperators, numaOperatorSchema, NUMA_OPERATOR_NAME, "numaresop"),
    singletonCrd(NumaResourcesSchedulers, numaSchedulerSchema, NUMA_SCHEDULER_NAME, "numaressched"),
    topologyCrd(),
  ];
}

/** v1alpha1 is served unconverted and without the rule on the name, so that old files still apply. */
function singletonCrd(kind: Kind, schema: z.ZodObject, name: string, shortName: string): Crd {
  const columns = ["Available", "Progressing", "Degraded"].map((type) => ({
    name: type,
    type: "string" as const,
    jsonPath: `.status.conditions[?(@.type=="${type}")].status`,
  }));
  const rules = [{ rule: `self.metadata.name == '${name}'`, message: `the name must be ${name}` }];
  const crd = crdFor(kind, {
    schema: schema.meta({ "x-kubernetes-validations": rules }),
    shortNames: [shortName],
    columns,
  });
  const older = crdFor(kind, { schema, columns }).spec.versions.map((version) => ({
    ...version,
    name: "v1alpha1",
    storage: false,
  }));
  crd.spec.versions.push(...older);
  return crd;
}

export function topologyCrd(): Crd {
  const attributes = z.array(z.object({ name: z.string(), value: z.string() })).optional();
  const zone = z.object({
    name: z.string(),
    type: z.string(),
    parent: z.string().optional(),
    attributes,
    costs: z.array(z.object({ name: z.string(), value: z.int() })).optional(),
    resources: z
      .array(z.object({ name: z.string(), capacity: intOrString, allocatable: intOrString, available: intOrString }))
      .optional(),
  });
  const schema = z.object({ zones: z.array(zone), attributes, topologyPolicies: z.array(z.string()).optional() });
  const crd = crdFor(NodeResourceTopologies, { schema, shortNames: ["node-res-topo"] });
  // The API server demands this of every CRD in a k8s.io group.
  crd.metadata.annotations = { "api-approved.kubernetes.io": "https://github.com/kubernetes/enhancements/pull/1870" };
  return crd;
}
