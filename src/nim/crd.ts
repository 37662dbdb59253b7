import * as z from "zod";
import type { CustomResourceDefinition } from "../api/crd.js";
import { conditionsSchema, crdFor } from "../api/crd-schema.js";
import { type Account, Accounts } from "../api/nim.js";
import type { Manifest } from "../kube/objects.js";

const text = z.string().optional();
const reference = z
  .object({
    apiVersion: text,
    kind: text,
    name: text,
    namespace: text,
    uid: text,
    resourceVersion: text,
    fieldPath: text,
  })
  .meta({ "x-kubernetes-map-type": "atomic" });
const time = z.string().meta({ format: "date-time" }).optional();
const rate = (what: string): z.ZodType<string> =>
  z.string().default("24h").describe(`How often ${what}, such as 12h, 1d or 1w.`);

const schema = z.object({
  spec: z.object({
    apiKeySecret: reference.describe("The Secret whose api_key field holds the NGC key."),
    modelListConfig: reference
      .optional()
      .describe("A ConfigMap whose models field is a JSON list of the models to offer."),
    validationRefreshRate: rate("the key is checked"),
    nimConfigRefreshRate: rate("the catalog is fetched"),
  }),
  status: z
    .object({
      conditions: conditionsSchema.optional(),
      nimConfig: reference.optional(),
      runtimeTemplate: reference.optional(),
      nimPullSecret: reference.optional(),
      lastSuccessfulValidation: time,
      lastSuccessfulConfigRefresh: time,
      lastAccountCheck: time,
    })
    .optional(),
}) satisfies z.ZodType<Pick<Account, "spec" | "status">>;

export function accountCrd(): CustomResourceDefinition & Manifest {
  const overall = '.status.conditions[?(@.type=="AccountStatus")]';
  return crdFor(Accounts, {
    schema,
    columns: [
      { name: "Ready", type: "string", jsonPath: `${overall}.status` },
      { name: "Checked", type: "date", jsonPath: ".status.lastAccountCheck" },
      { name: "Message", type: "string", jsonPath: `${overall}.message` },
    ],
  });
}
