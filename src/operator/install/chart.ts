import type { PolicyRule } from "../../api/rbac.js";
import type { Manifest } from "../../kube/objects.js";
import type { Part } from "../../runtime/part.js";
import { type JsonObject, sameJson, valueAt } from "../../support/json.js";
import { instancesOf } from "../instance.js";
import { PARTS } from "../parts.js";
import { parseSettings, type Settings } from "../settings.js";
import { uninstallRules } from "../uninstall/rights.js";
import { accessObjects, installedCrds } from "./access.js";
import { labelled, withKeepPolicy } from "./manifests.js";
import { accountObjects, offeredRoles } from "./rbac.js";
import { valuesJsonSchema } from "./values-schema.js";
import { RESTART_SETTINGS } from "./workload.js";

/** A placeholder, which the chart's templates replace with the release's namespace. */
const NAMESPACE = "release-namespace";
/** The only list setting that changes RBAC rules. templates/access.yaml expands it. */
const KIND_LIST = "allowedKinds";

/** The generated files, by their path in the chart. */
export async function generateChartFiles(): Promise<Record<string, unknown>> {
  const all = await parseSettings({ namespace: NAMESPACE, parts: Object.keys(PARTS) });
  const accounts = instancesOf(all).map((instance) => [instance.name, accountObjects(instance).map(labelled)]);
  const files: Record<string, unknown> = {
    "values.schema.json": valuesJsonSchema(all.parts),
    "generated/shared.json": {
      offeredRoles: offeredRoles().map(labelled),
      restartSettings: RESTART_SETTINGS,
      uninstallRules: await uninstallRules(NAMESPACE),
      accounts: Object.fromEntries(accounts),
    },
  };
  for (const part of all.parts) files[`generated/${part.name}.json`] = await describePart(part);
  return files;
}

async function describePart(part: Part): Promise<JsonObject> {
  const defaults = await parseSettings({ namespace: NAMESPACE, parts: [part.name] });
  const own = defaults.ofPart[part.name] as JsonObject;
  const withOwn = (changed: JsonObject): Settings => ({ ...defaults, ofPart: { [part.name]: changed } });

  // Helm cannot run our code. So we note which boolean settings the code reads, and give Helm the result for each
  // combination of them.
  const read = new Set<string>();
  accessObjects(withOwn(new Proxy(own, { get: (target, key: string) => read.add(key) && target[key] })));
  const switches = [...read].filter((key) => key !== KIND_LIST).sort();
  const other = switches.find((key) => typeof own[key] !== "boolean");
  if (other) throw new TypeError(`${part.name}.${other} changes the install, but the chart can follow only booleans`);

  const objectsWith = (changes: JsonObject): Manifest[] =>
    partObjects(withOwn({ ...own, [KIND_LIST]: [], ...changes }));
  const subsets = switches.reduce<string[][]>((sets, key) => sets.flatMap((set) => [set, [...set, key]]), [[]]);
  const variants = subsets.map((on) => [
    on.map((key) => `+${key}`).join(""),
    objectsWith(Object.fromEntries(switches.map((key) => [key, on.includes(key)]))),
  ]);
  const rulesWith = (kinds: string[]): PolicyRule[] =>
    objectsWith({ [KIND_LIST]: kinds }).flatMap((object) => (valueAt(object, ["rules"]) ?? []) as PolicyRule[]);
  const rulesFor = (kind: string): PolicyRule[] =>
    rulesWith([kind]).filter((rule) => !rulesWith([]).some((other) => sameJson(rule, other)));
  const kinds = (read.has(KIND_LIST) ? own[KIND_LIST] : []) as string[];
  return {
    instance: instancesOf(defaults)[0]?.name,
    switches: Object.fromEntries(switches.map((key) => [key, own[key]])),
    ...(read.has(KIND_LIST) && {
      wrappedKinds: kinds,
      // Some of the default kinds need more than these, which any other kind gets.
      wrappedVerbs: rulesFor("probes")[0]?.verbs,
      wrappedRules: Object.fromEntries(kinds.map((kind) => [kind, rulesFor(kind)])),
    }),
    variants: Object.fromEntries(variants),
    crds: installedCrds(defaults).map(withKeepPolicy),
  };
}

function partObjects(settings: Settings): Manifest[] {
  const idOf = ({ kind, metadata }: Manifest): string => `${kind}/${metadata.name}`;
  const shared = [...offeredRoles(), ...instancesOf(settings).flatMap(accountObjects)].map(idOf);
  return accessObjects(settings)
    .filter((object) => !shared.includes(idOf(object)))
    .map(labelled);
}
