import * as z from "zod";
import { isDnsLabel } from "../kube/names.js";
import { LOG_LEVELS } from "../runtime/log.js";
import type { Part, PartEnvironment } from "../runtime/part.js";
import { readDocument } from "../support/documents.js";
import { InvalidInputError } from "../support/errors.js";
import { inputName } from "../support/files.js";
import { isRecord, type JsonObject } from "../support/json.js";
import { didYouMean } from "../support/nearest.js";
import { duration, looseBoolean, looseString, parseInput, positiveDuration, section } from "../support/schema.js";
import type { ListenAddress } from "../support/server.js";
import { PARTS } from "./parts.js";

const partNames = Object.keys(PARTS);

const partName = z.string().refine((name) => partNames.includes(name), {
  error: ({ input }) => `"${input}" is not one of ${partNames.join(", ")}.${didYouMean(String(input), partNames)}`,
});

const partList = z.preprocess(
  (value) => (typeof value === "string" ? value.split(",").flatMap((name) => name.trim() || []) : value),
  z.array(partName).min(1, "name at least one part"),
);

const address = looseString().transform((text, context): ListenAddress => {
  const [, host, port] = /^(?:\[?(.*?)\]?:)?(\d{1,5})$/.exec(text.trim()) ?? [];
  if (Number(port) <= 65_535) return { host: host || undefined, port: Number(port) };
  context.addIssue({ code: "custom", message: `"${text}" is not an address such as :8080 or 127.0.0.1:8080` });
  return z.NEVER;
});

export const coreShape = {
  parts: partList.prefault(partNames.filter((name) => PARTS[name]?.onByDefault)),
  namespace: z.string().refine(isDnsLabel, "is not a namespace name").optional(),
  logLevel: z.enum(LOG_LEVELS).default("info"),
  probeAddress: address.prefault(":8081"),
  metricsAddress: address.prefault(":8080"),
  /** Serve metrics over TLS, and only to a token that may get /metrics. */
  metricsSecure: looseBoolean().default(true),
  shutdownTimeout: duration().prefault("25s"),
  leaderElection: section({
    enabled: looseBoolean().default(true),
    leaseDuration: positiveDuration().prefault("15s"),
    renewDeadline: positiveDuration().prefault("10s"),
    retryPeriod: positiveDuration().prefault("2s"),
  }).refine(
    (timing) => timing.retryPeriod < timing.renewDeadline && timing.renewDeadline < timing.leaseDuration,
    "needs 0 < retryPeriod < renewDeadline < leaseDuration",
  ),
  webhook: section({
    address: address.prefault(":9443"),
    /** Where the API server reaches an operator that runs outside the cluster. */
    url: z.url({ protocol: /^https$/, error: "is not an https URL" }).optional(),
    certificateLifetime: positiveDuration(10_000).prefault("365d"),
  }),
};

export type CoreSettings = z.output<z.ZodObject<typeof coreShape>>;

/** The operator's settings, checked, with the code of the parts that are on. */
export interface Settings {
  readonly core: CoreSettings;
  readonly parts: readonly Part[];
  /** Each part's own block, by its name. */
  readonly ofPart: Readonly<JsonObject>;
}

/** `overrides` come from flags, and win over the file. */
export async function loadSettings(path: string | undefined, overrides: JsonObject = {}): Promise<Settings> {
  if (path === undefined) return parseSettingsFile({}, "settings", overrides);
  return parseSettingsFile(await readDocument(path), inputName(path), overrides);
}

export async function parseSettingsFile(content: unknown, source: string, overrides: JsonObject): Promise<Settings> {
  // A file that was emptied by mistake would lift every limit at once.
  if (content === undefined || content === null)
    throw new InvalidInputError(`${source} is empty; to mean the defaults, write {} in it`);
  const given = Object.entries(overrides).filter(([, value]) => value !== undefined);
  return parseSettings(isRecord(content) ? { ...content, ...Object.fromEntries(given) } : content, source);
}

export async function parseSettings(input: unknown, source = "settings"): Promise<Settings> {
  const blocks = Object.fromEntries(partNames.map((name) => [name, z.unknown().optional()]));
  const all: CoreSettings & JsonObject = parseInput(section({ ...blocks, ...coreShape }), input, source);
  const core = Object.fromEntries(Object.entries(all).filter(([key]) => key in coreShape)) as CoreSettings;
  const loaders = Object.entries(PARTS).filter(([name]) => core.parts.includes(name));
  const parts = await Promise.all(loaders.map(async ([, { load }]) => (await load()).part));
  const schemas = z.object(Object.fromEntries(parts.map((part) => [part.name, part.settings])));
  return { core, parts, ofPart: parseInput(schemas, all, source) };
}

export function environmentOf(part: Part, namespace: string, current: () => Settings): PartEnvironment<unknown> {
  return { namespace, settings: () => current().ofPart[part.name] };
}
