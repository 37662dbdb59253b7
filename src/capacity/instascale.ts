// Reads InstaScale's ConfigMap, whose settings Slipway still honours.
import { type ConfigMap, ConfigMaps } from "../api/core.js";
import { type Context, view } from "../runtime/index.js";

export const INSTASCALE_NAMESPACE = "instascale-system";
export const INSTASCALE_FINALIZER = "instascale.codeflare.dev/finalizer";
export const CONFIG_NAME = "instascale-config";
/** Label on a set that InstaScale copied: `<name>-<namespace>` of the wrapper. */
export const INSTASCALE_CLONE_LABEL = "instascale.codeflare.dev-aw";

/** Label on a set that InstaScale grew: by how many Machines. */
export function instaScaleCountLabel({ name, namespace }: { name: string; namespace: string }): string {
  return `instascale.codeflare.dev-${name}-${namespace}`;
}

export const InstaScaleConfigs = view(ConfigMaps, {
  namespace: INSTASCALE_NAMESPACE,
  fields: [{ path: "metadata.name", is: CONFIG_NAME }],
});

export interface InstaScaleConfig {
  readonly strategy: "duplicate" | "reuse";
  /** The most machines for one wrapper. */
  readonly maxScaleout: number;
}

// InstaScale reused sets by default. That can delete a Machine that is not ours, so here `reuse` must be set
// explicitly.
const DEFAULTS: InstaScaleConfig = { strategy: "duplicate", maxScaleout: 3 };

/** A wrong value is named in `problems`, and keeps the value that it had in `before`. */
function parseConfig(
  { data = {} }: ConfigMap,
  before: InstaScaleConfig = DEFAULTS,
): { config: InstaScaleConfig; problems: string[] } {
  const problems: string[] = [];
  const strategy = data.machineSetsStrategy?.trim().toLowerCase() || DEFAULTS.strategy;
  const max = data.maxScaleoutAllowed?.trim() || String(DEFAULTS.maxScaleout);
  const isStrategy = strategy === "reuse" || strategy === "duplicate";
  const isCount = /^\d{1,9}$/.test(max);
  if (!isStrategy) problems.push(`machineSetsStrategy: "${strategy}" is neither reuse nor duplicate`);
  if (!isCount) problems.push(`maxScaleoutAllowed: "${max}" is not a whole number`);
  const config = {
    strategy: isStrategy ? strategy : before.strategy,
    maxScaleout: isCount ? Number(max) : before.maxScaleout,
  } as const;
  return { config, problems };
}

/** Returns a reader of the ConfigMap that reports each wrong version once. */
export function configReader(): (context: Context) => InstaScaleConfig | undefined {
  let last: { version: string; config: InstaScaleConfig } | undefined;
  return ({ cache, events }) => {
    const [map] = cache.list(InstaScaleConfigs);
    if (!map) last = undefined;
    else if (map.metadata.resourceVersion !== last?.version) {
      const { config, problems } = parseConfig(map, last?.config);
      if (problems.length > 0) events.warning(map, "InvalidSetting", problems.join("; "));
      last = { version: map.metadata.resourceVersion, config };
    }
    return last?.config;
  };
}
