// What an admin can do to machines. Each is one write, which the operator then acts on.
import { Namespaces, Nodes } from "../../api/core.js";
import { CATALOG_NAME, MachineCatalogs, PAUSE_ANNOTATION, REPLACE_ANNOTATION } from "../../api/machine-catalog.js";
import { MachineClaims } from "../../api/machine-claim.js";
import { MachineGrants } from "../../api/machine-grant.js";
import type { KubeClient } from "../../kube/client.js";
import { ApiError } from "../../kube/errors.js";
import { timestamp } from "../../kube/time.js";
import { InvalidInputError } from "../../support/errors.js";
import { didYouMean } from "../../support/nearest.js";
import { type BoughtMachine, fleetOf } from "../fleet.js";
import { readCatalog } from "./published.js";

export async function listFleet(client: KubeClient): Promise<BoughtMachine[]> {
  const [claims, stored] = await Promise.all([
    client.list(MachineClaims),
    client.find(MachineCatalogs, { name: CATALOG_NAME }),
  ]);
  return fleetOf(claims, stored?.catalog?.timeouts);
}

export async function findMachine(client: KubeClient, node: string): Promise<BoughtMachine> {
  const fleet = await listFleet(client);
  const machine = fleet.find((one) => one.node === node);
  if (machine) return machine;
  const hint = didYouMean(
    node,
    fleet.flatMap((one) => one.node ?? []),
  );
  throw new ApiError(404, "NotFound", `Slipway has bought no Node "${node}".${hint}`);
}

/** A reason of null resumes. */
export async function setPause(
  client: KubeClient,
  namespace: string | undefined,
  reason: string | null,
): Promise<void> {
  const change = { metadata: { annotations: { [PAUSE_ANNOTATION]: reason } } };
  if (namespace !== undefined) return void (await client.patch(Namespaces, { name: namespace }, change));
  await readCatalog(client);
  await client.patch(MachineCatalogs, { name: CATALOG_NAME }, change);
}

export async function stillPaused(client: KubeClient, namespace: string | undefined): Promise<string[]> {
  if (namespace !== undefined) return (await readCatalog(client)).paused === undefined ? [] : [""];
  const all = await client.list(Namespaces, { metadataOnly: true });
  return all.flatMap(({ metadata }) => (metadata.annotations?.[PAUSE_ANNOTATION] === undefined ? [] : metadata.name));
}

export async function takeBack(
  client: KubeClient,
  namespace: string,
  workload: string,
  reason?: string,
): Promise<void> {
  const held = (await client.list(MachineGrants))
    .filter(({ spec }) => spec.owner.namespace === namespace && !spec.release)
    .map((grant) => ({
      grant,
      names: [`${grant.spec.owner.kind.toLowerCase()}/${grant.spec.owner.name}`, grant.spec.owner.name],
    }));
  const [found, ...others] = held.filter(({ names }) => names.includes(workload));
  if (!found) {
    const hint = didYouMean(
      workload,
      held.flatMap(({ names }) => names),
    );
    throw new ApiError(404, "NotFound", `"${workload}" holds no machines in namespace ${namespace}.${hint}`);
  }
  if (others.length > 0) {
    throw new InvalidInputError(
      `"${workload}" could be ${[found, ...others].map(({ names }) => names[0]).join(" or ")}`,
    );
  }
  const message = `An administrator took its machines back${reason ? `: ${reason}` : "."}`;
  const release = { reason: "TakenBack", message, at: timestamp(), final: true };
  await client.patch(MachineGrants, found.grant, { metadata: { uid: found.grant.metadata.uid }, spec: { release } });
}

export async function replaceNode(client: KubeClient, name: string): Promise<void> {
  await findMachine(client, name);
  await client.patch(Nodes, { name }, { metadata: { annotations: { [REPLACE_ANNOTATION]: timestamp() } } });
}
