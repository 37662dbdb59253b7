import * as z from "zod";
import { AUTO_MACHINE_TYPES, MARKETS } from "../api/appwrapper.js";
import { isDnsSubdomain, isLabelKey, isLabelValue } from "../kube/names.js";
import { tryParseQuantity } from "../kube/quantity.js";
import { looseCount, looseNumber, looseString, parseInput } from "../support/schema.js";
import type { RunOptions } from "./types.js";

/**
 * Kubernetes names a pod by adding its rank and five characters. A longer name would be cut, and the rank could not be
 * read from it.
 */
const MAX_NAME = 52;

const objectName = z.string().refine(isDnsSubdomain, "is not the name of a Kubernetes object");
const quantity = looseString().refine(
  (text) => (tryParseQuantity(text) ?? 0) > 0,
  "is not an amount such as 2, 500m or 16Gi",
);

const schema = z
  .strictObject({
    name: z
      .string()
      .max(MAX_NAME, `has more than ${MAX_NAME} characters`)
      .regex(/^[a-z]([-a-z0-9]*[a-z0-9])?$/, "must be lower-case letters, digits and hyphens, with a letter first"),
    namespace: z.string().optional(),
    image: z.string().trim().regex(/^\S+$/, "is not the name of an image"),
    command: z.union([z.string().trim().min(1), z.array(z.string()).min(1)], "give the command to run"),
    nodes: looseNumber(z.number().int().min(1).max(10_000)).default(1),
    gpus: looseCount().default(0),
    cpus: quantity.optional(),
    memory: quantity.transform((text) => (/^[\d.]+$/.test(text) ? `${text}G` : text)).optional(),
    machineTypes: z
      .preprocess(
        (value) => (value === AUTO_MACHINE_TYPES ? [value] : value),
        z.array(z.string().min(1).refine(isLabelValue, "is not an instance type")).length(1, "give one type, or auto"),
      )
      .optional(),
    market: z.enum(MARKETS).optional(),
    workingDir: z.string().min(1).optional(),
    excludes: z.array(z.string()).optional(),
    env: z.record(z.string(), looseString()).default({}),
    secrets: z.array(objectName).default([]),
    volumes: z.record(z.string().startsWith("/"), objectName).default({}),
    imagePullSecrets: z.array(objectName).default([]),
    runAsRoot: z.boolean().default(false),
    labels: z
      .record(z.string().refine(isLabelKey), looseString().refine(isLabelValue, "is not a label value"))
      .default({}),
    deadlineSeconds: looseCount().optional(),
  })
  .refine(({ market, machineTypes }) => !market || machineTypes, {
    path: ["market"],
    message: "applies only with machineTypes",
  });

export type Run = z.output<typeof schema>;

export function readRun({ onNotice: _, ...options }: RunOptions): Run {
  return parseInput(schema, options, "run options");
}
