// Settings that the operator would refuse, or that do not mean what they say.
import { ConfigMaps } from "../../api/core.js";
import { CATALOG_NAME, MachineCatalogs, PAUSE_ANNOTATION } from "../../api/machine-catalog.js";
import type { KubeClient } from "../../kube/client.js";
import { ifVisible } from "../../kube/errors.js";
import { InvalidInputError } from "../../support/errors.js";
import { type Finding, failure, ok, warning } from "./finding.js";

export interface SettingsCheck {
  readonly configMap: string;
  /** Throws an InvalidInputError if the operator would refuse the ConfigMap's data. */
  parse(data: Readonly<Record<string, string>>): Promise<unknown>;
}

export async function checkSettings(client: KubeClient, namespace: string, check: SettingsCheck): Promise<Finding[]> {
  const [stored, published] = await Promise.all([
    ifVisible(client.get(ConfigMaps, { name: check.configMap, namespace })),
    ifVisible(client.get(MachineCatalogs, { name: CATALOG_NAME })),
  ]);
  const findings = (published?.catalog?.unknownNamespaces ?? []).map((name) =>
    warning(
      "settings",
      `capacity.namespaces has rules for ${name}, which does not exist, so they limit nobody`,
      "Correct the name, or create the namespace.",
    ),
  );
  if (published?.metadata.annotations?.[PAUSE_ANNOTATION] !== undefined)
    findings.push(warning("settings", "purchases are paused in the whole cluster", "Run: slipway machines resume"));
  if (!stored) return findings;
  try {
    await check.parse(stored.data ?? {});
  } catch (error) {
    if (!(error instanceof InvalidInputError)) throw error;
    const remedy = `Correct ConfigMap ${namespace}/${check.configMap}. The operator runs on the last good settings, but would not start again.`;
    findings.push(failure("settings", error.message, remedy));
  }
  return findings.length > 0 ? findings : [ok("settings", "the operator's settings are valid")];
}
