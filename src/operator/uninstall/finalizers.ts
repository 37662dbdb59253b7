import { AppWrappers } from "../../api/appwrapper.js";
import { ConfigMaps } from "../../api/core.js";
import { INVENTORY_FINALIZER, KFDEF_FINALIZER, KfDefs } from "../../api/kfdef.js";
import { KUEUE_VERSIONS } from "../../api/kueue.js";
import { MACHINES_FINALIZER, MachineGrants } from "../../api/machine-grant.js";
import { ACCOUNT_FINALIZER, Accounts } from "../../api/nim.js";
import { ProvisioningRequests } from "../../api/provisioning-request.js";
import { RayClusters } from "../../api/ray.js";
import type { KubeClient } from "../../kube/client.js";
import { firstServed } from "../../kube/discovery.js";
import { isConflict } from "../../kube/errors.js";
import type { Kind } from "../../kube/kind.js";
import type { KubeObject, Stored } from "../../kube/objects.js";
import { OAUTH_FINALIZER } from "../../ray/controllers/oauth.js";
import { hasFinalizer, removeFinalizer } from "../../runtime/index.js";

/** Every finalizer that a part adds, with the versions of the kind that carries it. */
export const FINALIZERS: ReadonlyArray<{ part: string; name: string; versions: readonly Kind[] }> = [
  { part: "capacity", name: MACHINES_FINALIZER, versions: [AppWrappers] },
  { part: "capacity", name: MACHINES_FINALIZER, versions: KUEUE_VERSIONS.map(({ Workloads }) => Workloads) },
  { part: "capacity", name: MACHINES_FINALIZER, versions: [MachineGrants] },
  { part: "capacity", name: MACHINES_FINALIZER, versions: [ProvisioningRequests] },
  { part: "ray", name: OAUTH_FINALIZER, versions: [RayClusters] },
  { part: "nim", name: ACCOUNT_FINALIZER, versions: [Accounts] },
  { part: "mesh", name: KFDEF_FINALIZER, versions: [KfDefs] },
  { part: "mesh", name: INVENTORY_FINALIZER, versions: [ConfigMaps] },
];

export interface Finalized {
  readonly kind: Kind;
  readonly object: Stored<KubeObject>;
  readonly finalizer: string;
}

export async function findFinalized(client: KubeClient, parts: readonly string[]): Promise<Finalized[]> {
  const found: Finalized[] = [];
  for (const { name: finalizer, versions } of FINALIZERS.filter(({ part }) => parts.includes(part))) {
    const kind = await firstServed(client, versions);
    if (!kind) continue;
    const objects = await client.list(kind, { metadataOnly: true });
    found.push(...objects.flatMap((object) => (hasFinalizer(object, finalizer) ? { kind, object, finalizer } : [])));
  }
  return found;
}

/**
 * Removes the parts' finalizers. It repeats until it finds none, because an object may change or gain one meanwhile.
 */
export async function releaseFinalizers(
  client: KubeClient,
  parts: readonly string[],
  onReleased: (released: Finalized) => void,
): Promise<void> {
  for (let found = await findFinalized(client, parts); found.length > 0; found = await findFinalized(client, parts)) {
    for (const entry of found) {
      try {
        await removeFinalizer(client, entry.kind, entry.object, entry.finalizer);
        onReleased(entry);
      } catch (error) {
        if (!isConflict(error)) throw error;
      }
    }
  }
}
