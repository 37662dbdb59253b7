import { CustomResourceDefinitions } from "../../api/crd.js";
import { isConditionTrue } from "../../kube/conditions.js";
import { keyOf, type Manifest } from "../../kube/objects.js";
import { during, Waiting } from "../outcomes.js";
import type { RenderedApplication } from "../render/workspace.js";
import type { Applier } from "./applier.js";
import { type Cluster, idOf, type ObjectId } from "./cluster.js";
import { type Inventory, leftovers, withLeftovers } from "./inventory.js";
import type { Owner, Wanted } from "./ownership.js";
import { generatedClient, generatedIds, generatedSecret, secretRequests } from "./secret-generator.js";

/** Other people's workloads depend on objects of these kinds, so a KfDef never adopts one that existed before it. */
const NEVER_ADOPTED = ["Namespace", "ServiceMeshControlPlane", "Istio"];
const DISCOVERY_LAG_MS = 500;

export function wantedFrom(object: Manifest): Wanted {
  return { object, ifFound: NEVER_ADOPTED.includes(object.kind) ? "update" : "adopt" };
}

export function inventoryOf(applications: readonly RenderedApplication[], home: string): ObjectId[] {
  return applications.flatMap(({ objects }) => [
    ...objects.map(idOf),
    ...secretRequests(objects, home).flatMap(generatedIds),
  ]);
}

/** Applies the applications in order, and only then deletes what they no longer hold. */
export async function installApplications(
  applier: Applier,
  applications: readonly RenderedApplication[],
  inventory: Inventory,
  owner: Owner,
): Promise<void> {
  const ids = inventoryOf(applications, owner.namespace);
  await inventory.record(withLeftovers(inventory.objects, ids));
  for (const { name, objects } of applications) {
    await during(`application ${name}`, "ApplyFailed", () => applyObjects(applier, objects, owner));
  }
  // Generated Secrets come after all applications, because the Route that one names may belong to a later application.
  for (const { name, objects } of applications) {
    await during(`application ${name}`, "ApplyFailed", () => generateSecrets(applier, objects, owner));
  }
  await during("pruning", "ApplyFailed", () => applier.removeAll(leftovers(inventory.objects, ids), owner));
  await inventory.record(ids);
}

async function applyObjects(applier: Applier, objects: readonly Manifest[], owner: Owner): Promise<void> {
  const isCrd = (object: Manifest | undefined): boolean => object?.kind === CustomResourceDefinitions.kind;
  for (const [index, object] of objects.entries()) {
    await applier.ensure(wantedFrom(object), owner);
    if (isCrd(object) && !isCrd(objects[index + 1])) await requireServed(applier.cluster, objects.filter(isCrd));
  }
}

async function requireServed(cluster: Cluster, crds: readonly Manifest[]): Promise<void> {
  cluster.forgetDiscovery();
  for (const rendered of crds) {
    const { name } = rendered.metadata;
    const { spec } = rendered as Manifest & NonNullable<typeof CustomResourceDefinitions.shape>;
    const types = spec.versions
      .filter(({ served }) => served)
      .map((version) => cluster.kindOf({ apiVersion: `${spec.group}/${version.name}`, kind: spec.names.kind }));
    if ((await Promise.all(types)).every(Boolean)) continue;
    const live = await cluster.find(CustomResourceDefinitions, { name });
    const retryMs = isConditionTrue(live?.status?.conditions, "Established") ? DISCOVERY_LAG_MS : undefined;
    throw new Waiting("WaitingForObject", `waiting for CRD ${name} to be established`, retryMs);
  }
}

async function generateSecrets(applier: Applier, objects: readonly Manifest[], owner: Owner): Promise<void> {
  for (const request of secretRequests(objects, owner.namespace)) {
    const secret = await generatedSecret(applier.cluster, request);
    await applier.ensure(secret, owner);
    const client = await during(`Secret ${keyOf(request.source)}`, "ApplyFailed", () =>
      generatedClient(applier.cluster, request, secret.value),
    );
    if (client) await applier.ensure(client, owner);
  }
}
