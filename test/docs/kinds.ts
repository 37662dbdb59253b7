import type { CustomResourceDefinition } from "../../src/api/crd.js";
import { capacityCrds } from "../../src/capacity/crds.js";
import { queueReportCrd } from "../../src/queue/crd.js";
import { code, page, sentence, table } from "./markdown.js";

interface Schema {
  type?: string;
  format?: string;
  description?: string;
  enum?: unknown[];
  default?: unknown;
  required?: string[];
  properties?: Record<string, Schema>;
  additionalProperties?: Schema;
  items?: Schema;
}

/** What each kind is for. Its fields come from its schema. */
const PURPOSES: Readonly<Record<string, string>> = {
  MachineGrant:
    "A grant records one workload's need for machines, and how its attempts to get them went. If you delete a grant, the operator rebuilds it from its claims.",
  MachineClaim:
    "A claim records some machines of one offer, from before they are bought until they are gone. If you delete a claim, its machines go back.",
  MachineUsage:
    "A MachineUsage is one page of a namespace's [cost record](../cost.md#the-record). It outlives the workloads and the namespace.",
  MachineCatalog:
    "The one catalog, named `cluster`, publishes the offers, their prices and the cluster's limits. Everyone who is logged in may read it.",
  MachineReport:
    "The report named `machines` shows tenants their namespace's machines, limits and usage, because they may not read the cluster-scoped kinds.",
  QueueReport:
    "The report named `queue` shows tenants the positions of their namespace's waiting wrappers, and the namespace's recent use.",
};

export const OWN_CRDS: readonly CustomResourceDefinition[] = [...capacityCrds(), queueReportCrd];

export function kindsReference(): string {
  return page("Slipway's kinds", "the CRDs' schemas in src/api and src/queue/crd.ts", [
    "These are the kinds of the group `slipway.dev`. The operator creates all of them, and you never need to write one by hand. The kinds that Slipway shares with other projects are described with their parts: [AppWrapper](../queue.md#fields), [Account](../nim-admin.md#the-account), [KfDef](../mesh-reference.md#the-spec) and [the NUMA kinds](../numa.md).",
    "In a field's path, `[]` stands for each entry of a list and `*` for each value of a map. A required field must be present whenever its parent is.",
    ...OWN_CRDS.flatMap(describe),
  ]);
}

function describe({ spec: { group, names, scope, versions } }: CustomResourceDefinition): Array<string | undefined> {
  const purpose = PURPOSES[names.kind];
  if (!purpose) throw new Error(`say in PURPOSES what a ${names.kind} is for`);
  const where = scope === "Cluster" ? "cluster-scoped" : "namespaced";
  return [
    `## ${names.kind}`,
    purpose,
    ...versions.flatMap(({ name, schema }) => [
      `The resource ${code(names.plural)} of ${code(`${group}/${name}`)} is ${where}.`,
      table(["Field", "Type", "Required", "Meaning"], fieldsOf(schema.openAPIV3Schema, "", new Map())),
    ]),
  ];
}

/** One row for each field at any depth. `seen` holds the shapes that are listed already, so that none is listed twice. */
function fieldsOf(schema: Schema, path: string, seen: Map<string, string>): string[][] {
  if (schema.items) return fieldsOf(schema.items, `${path}[]`, seen);
  if (schema.additionalProperties) return fieldsOf(schema.additionalProperties, `${path}.*`, seen);
  return Object.entries(schema.properties ?? {}).flatMap(([name, field]) => {
    const own = path ? `${path}.${name}` : name;
    const shape = JSON.stringify((field.items ?? field).properties);
    const twin = shape && seen.get(shape);
    if (shape && !twin) seen.set(shape, field.items ? `${own}[]` : own);
    const values = (field.items ?? field).enum;
    const meaning = [
      sentence(field.description ?? ""),
      values && `One of ${values.map(code).join(", ")}.`,
      field.default !== undefined && `The default is ${code(JSON.stringify(field.default))}.`,
      twin && `It has the fields of ${code(twin)}.`,
    ];
    const row = [
      code(own),
      typeOf(field),
      schema.required?.includes(name) ? "yes" : "",
      meaning.filter(Boolean).join(" "),
    ];
    return [row, ...(twin ? [] : fieldsOf(field, own, seen))];
  });
}

function typeOf(schema: Schema): string {
  if (schema.items) return `list of ${typeOf(schema.items)}`;
  if (schema.additionalProperties) return `map of ${typeOf(schema.additionalProperties)}`;
  if ("x-kubernetes-int-or-string" in schema) return "integer or string";
  return schema.format === "date-time" ? "time" : (schema.type ?? "any");
}
