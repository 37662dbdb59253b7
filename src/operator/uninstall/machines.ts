import { ConfigMaps } from "../../api/core.js";
import { MachineClaims } from "../../api/machine-claim.js";
import { MachineGrants } from "../../api/machine-grant.js";
import type { HeldMachines } from "../../capacity/client/held.js";
import { machinesClient } from "../../capacity/client.js";
import type { KubeClient } from "../../kube/client.js";
import { serves } from "../../kube/discovery.js";
import { keyOf } from "../../kube/objects.js";
import { pause } from "../../support/async.js";
import { parseDocuments, toYaml } from "../../support/documents.js";
import { SlipwayError } from "../../support/errors.js";
import { isRecord } from "../../support/json.js";
import { SETTINGS_FILE, SETTINGS_NAME } from "../install/workload.js";

const POLL_MS = 1000;

export async function heldMachines(client: KubeClient): Promise<string[]> {
  const describe = ({ count, type, owner }: HeldMachines): string =>
    `${count} ${type} for ${owner.kind} ${keyOf(owner)}`;
  const granted = (await serves(client, MachineGrants))
    ? await machinesClient(client).list({ allNamespaces: true })
    : [];
  if (granted.length > 0 || !(await serves(client, MachineClaims))) return granted.map(describe);
  // A claim lasts until its machines are gone, whether or not a workload holds them.
  const claims = await client.list(MachineClaims, { metadataOnly: true });
  return claims.map(({ metadata }) => `those of MachineClaim ${metadata.name}`);
}

export async function refuseIfHeld(client: KubeClient, hint: string): Promise<void> {
  const held = await heldMachines(client);
  if (held.length === 0) return;
  throw new SlipwayError(`nothing would return the machines that are still held: ${held.join("; ")}`, { hint });
}

/** Has the running operator return every machine, and waits for that or for the deadline. */
export async function returnMachines(client: KubeClient, namespace: string, timeoutMs: number): Promise<void> {
  const stored = await client.get(ConfigMaps, { name: SETTINGS_NAME, namespace });
  const [document] = parseDocuments(stored.data?.[SETTINGS_FILE] ?? "", `ConfigMap ${keyOf(stored)}`);
  const settings = isRecord(document) ? document : {};
  const capacity = { ...(isRecord(settings.capacity) && settings.capacity), releaseAll: true };
  const { resourceVersion } = stored.metadata;
  const data = { [SETTINGS_FILE]: toYaml({ ...settings, capacity }) };
  await client.patch(ConfigMaps, stored, { metadata: { resourceVersion }, data });

  const deadline = Date.now() + timeoutMs;
  while (Date.now() < deadline && (await heldMachines(client)).length > 0) await pause(POLL_MS, client.signal);
}
