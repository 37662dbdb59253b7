import { MachineDeployments } from "../../api/cluster-api.js";
import { Nodes } from "../../api/core.js";
import { MachineSets } from "../../api/machine-api.js";
import { currentStatus, isHolding, MachineGrants, OWNER_LABEL } from "../../api/machine-grant.js";
import type { KubeClient } from "../../kube/client.js";
import type { Kind } from "../../kube/kind.js";
import { isDeleting, type KubeObject, keyOf } from "../../kube/objects.js";
import { sourceOf } from "../sources.js";
import { gapFrom, readWorld } from "../world.js";
import { type Finding, failure, hidden, ok } from "./finding.js";

/** Finds machines that cost money while no workload answers for them. */
export async function checkMachines(client: KubeClient): Promise<Finding[]> {
  const before = await readWorld(client, { grants: sourceOf(MachineGrants) });
  const kinds: Kind[] = [MachineSets, MachineDeployments, Nodes];
  const lists = await Promise.all(kinds.map((kind) => listGranted(client, kind)));
  // The ledger is read on both sides, or a grant that begins or ends meanwhile would look like a leak.
  const { grants = [], gaps } = await readWorld(client, { grants: sourceOf(MachineGrants) });
  if (gaps.grants === "forbidden" || lists.includes(undefined)) {
    return [hidden("machines", "list MachineGrants, machine sets and Nodes")];
  }
  const owners = new Set([...(before.grants ?? []), ...grants].filter(isHolding).map(({ spec }) => spec.owner.uid));
  const orphans = lists
    .flatMap((list) => list ?? [])
    .filter((object) => !isDeleting(object) && !owners.has(object.metadata.labels?.[OWNER_LABEL] ?? ""))
    .map((object) =>
      failure(
        "machines",
        `${object.kind} ${keyOf(object)} was bought for a workload, but no MachineGrant holds it`,
        "Nothing will give it back. Check that no pod needs it, then remove it. Scale a shared set down; delete a copy or a pool.",
      ),
    );
  const overdue = grants
    .filter((grant) => currentStatus(grant)?.reason === "ReleaseOverdue")
    .map(({ spec, status }) =>
      failure(
        "machines",
        `the machines of ${keyOf(spec.owner)} should have gone back: ${status?.message}`,
        "See what keeps their Nodes from draining, such as a PodDisruptionBudget.",
      ),
    );
  const findings = [...orphans, ...overdue];
  return findings.length > 0 ? findings : [ok("machines", "every machine that Slipway bought has an owner")];
}

/** Undefined if the caller may not. */
function listGranted(client: KubeClient, kind: Kind): Promise<KubeObject[] | undefined> {
  return client.list(kind, { labelSelector: OWNER_LABEL, metadataOnly: true }).catch((error: unknown) => {
    if (!gapFrom(error)) throw error;
    return gapFrom(error) === "missing" ? [] : undefined;
  });
}
