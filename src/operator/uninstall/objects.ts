// What an uninstall deletes. It never includes a Namespace, a CRD or a user's object.
import { Leases } from "../../api/coordination.js";
import { ConfigMaps, Secrets } from "../../api/core.js";
import { NumaResourcesOperators } from "../../api/numa.js";
import { DaemonSets, Deployments } from "../../api/workloads.js";
import type { KubeClient } from "../../kube/client.js";
import { servedKinds } from "../../kube/discovery.js";
import { type Kind, manifest } from "../../kube/kind.js";
import { controllerOf, type KubeObject, keyOf, type Manifest, type Stored } from "../../kube/objects.js";
import { containsJson } from "../../support/json.js";
import { installObjects } from "../install/manifests.js";
import { loadValues } from "../install/values.js";
import { PART_OF } from "../install/workload.js";
import { instancesOf } from "../instance.js";
import { PARTS } from "../parts.js";
import { parseSettings } from "../settings.js";

export interface Installed {
  readonly kind: Kind;
  readonly object: Stored<KubeObject>;
}

/** The kinds in which the numa part runs its exporters and its scheduler, whose accounts go with the part. */
export const NUMA_KINDS: readonly Kind[] = [DaemonSets, Deployments, ConfigMaps];

/** All that an install of these parts can hold, whatever its values, with what the operator adds at run time. */
export async function possibleObjects(namespace: string, parts: readonly string[]): Promise<Manifest[]> {
  if (parts.length === 0) return [];
  const settings = await parseSettings({ namespace, parts, numa: { installScc: true } });
  const values = { ...(await loadValues(undefined)), monitoring: { enabled: true, labels: {} } };
  const atRunTime = instancesOf(settings).flatMap(({ name, certificateSecret }) => [
    manifest(Leases, { metadata: { name, namespace }, spec: {} }),
    manifest(Secrets, { metadata: { name: certificateSecret, namespace } }),
  ]);
  return [...(await installObjects(settings, values)), ...atRunTime];
}

/** The objects in the cluster that these parts need, and that no other part does. */
export async function findInstalled(
  client: KubeClient,
  namespace: string,
  parts: readonly string[],
): Promise<Installed[]> {
  const idOf = (object: Manifest): string => `${object.kind} ${keyOf(object)}`;
  const all = Object.keys(PARTS);
  const others = all.filter((part) => !parts.includes(part));
  const stillNeeded = new Set((await possibleObjects(namespace, others)).map(idOf));
  const found: Installed[] = [];
  for (const wanted of await possibleObjects(namespace, all)) {
    if (stillNeeded.has(idOf(wanted))) continue;
    const kind = (await servedKinds(client, wanted.apiVersion)).find((served) => served.kind === wanted.kind);
    const object = kind && (await client.find(kind, wanted));
    if (kind && object && isOurs(object)) found.push({ kind, object });
  }
  for (const kind of parts.includes("numa") ? NUMA_KINDS : []) {
    const objects = await client.list(kind, { namespace, metadataOnly: true });
    found.push(...objects.filter(belongsToNuma).map((object) => ({ kind, object })));
  }
  return found;
}

/** The name is not enough, because the numa part shares some names with the operator that it replaces. */
function isOurs({ metadata }: KubeObject): boolean {
  return metadata.name.startsWith("slipway") || containsJson(metadata.labels ?? {}, PART_OF);
}

function belongsToNuma(object: KubeObject): boolean {
  return controllerOf(object)?.apiVersion.startsWith(`${NumaResourcesOperators.group}/`) ?? false;
}
