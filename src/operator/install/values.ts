// How the operator is deployed. The Helm chart and `slipway manifests` take the same values.
import * as z from "zod";
import { readDocument } from "../../support/documents.js";
import { inputName } from "../../support/files.js";
import { looseBoolean, looseNumber, looseString, parseInput, section } from "../../support/schema.js";
import { PARTS } from "../parts.js";

const strings = z.record(z.string(), looseString());
const text = z.string().default("");

/** The pod's ports and name are fixed by the manifests, so these settings cannot be given. */
export const RESERVED_SETTINGS = ["parts", "namespace", "probeAddress", "metricsAddress", "metricsSecure"] as const;

export const valuesSchema = section({
  image: text,
  imagePullSecrets: z.array(z.string()).default([]),
  parts: section(
    Object.fromEntries(
      Object.entries(PARTS).map(([name, { onByDefault }]) => [name, looseBoolean().default(onByDefault)]),
    ),
  ),
  settings: z.record(z.string(), z.unknown()).default({}),
  replicas: looseNumber(z.number().int().min(1)).default(2),
  resources: section({
    requests: strings.default({}).transform((given) => ({ cpu: "100m", memory: "256Mi", ...given })),
    limits: strings.default({}).transform((given) => ({ memory: "1Gi", ...given })),
  }),
  nodeSelector: strings.default({}),
  tolerations: z.array(z.looseObject({})).default([]),
  priorityClassName: z.string().default("system-cluster-critical"),
  hostNetwork: looseBoolean().default(false),
  proxy: section({ httpsProxy: text, httpProxy: text, noProxy: text }),
  trustedCa: section({ configMap: text, key: z.string().default("ca-bundle.crt") }),
  monitoring: section({ enabled: looseBoolean().default(false), labels: strings.default({}) }),
  skipCrds: z.array(z.string()).default([]),
});

export type Values = z.output<typeof valuesSchema>;

export async function loadValues(path: string | undefined): Promise<Values> {
  return parseInput(valuesSchema, path && (await readDocument(path)), path ? inputName(path) : "values");
}
