// Writes down what the allocator has decided for one holder.
import { GRANT_ANNOTATION, type GrantSummary, grantSummary } from "../../api/grant-summary.js";
import { MachineClaims } from "../../api/machine-claim.js";
import { grantName, MACHINES_FINALIZER, type MachineGrant, MachineGrants } from "../../api/machine-grant.js";
import { hasEnded, Pods } from "../../api/pod.js";
import { ifVisible, staleCacheError } from "../../kube/errors.js";
import { isDeleting, type Stored } from "../../kube/objects.js";
import { formatFieldSelector } from "../../kube/selector.js";
import { timestamp } from "../../kube/time.js";
import { addFinalizer, type Context, writeStatus } from "../../runtime/index.js";
import { sameJson } from "../../support/json.js";
import { INSTASCALE_FINALIZER } from "../instascale.js";
import type { Owner } from "../owners/owner.js";
import type { ClaimChange, Outcome } from "../plan/outcome.js";
import type { Snapshot } from "../plan/snapshot.js";

/** Writes the grant, then its claims, then the status. In this order a crash at any point loses no machine. */
export async function record(
  outcome: Outcome,
  {
    owner,
    stored,
    snapshot,
  }: { owner: Owner | undefined; stored: Stored<MachineGrant> | undefined; snapshot: Snapshot },
  context: Context,
): Promise<void> {
  const { client, events } = context;
  const { grant: spec, status, changes, purchases, notices } = outcome;
  for (const { node, namespace } of outcome.emptied) await verifyPods(node, namespace, snapshot, context);
  if (owner && spec && !spec.release) await addFinalizer(client, owner.kind, owner.object, MACHINES_FINALIZER);

  let grant = stored;
  if (spec && !stored)
    grant = await client.create(MachineGrants, { metadata: { name: grantName(spec.owner.uid) }, spec });
  else if (spec && stored && !sameJson(spec, stored.spec))
    grant = await client.replace(MachineGrants, { ...stored, spec });
  for (const change of changes) await changeClaim(change, context);
  for (const { name, spec } of purchases) {
    await client.create(MachineClaims, { metadata: { name, finalizers: [MACHINES_FINALIZER] }, spec });
  }
  const subject = owner?.object ?? grant;
  if (subject) for (const { type, reason, message } of notices) events[type](subject, reason, message);
  if (grant && status) await writeStatus(client, MachineGrants, grant, status);
  else if (grant) await client.delete(MachineGrants, grant);
}

/** A claim's machines may have several holders, so only the entries that change must be as the plan saw them. */
export async function changeClaim({ claim, records }: ClaimChange, { client, cache }: Context): Promise<void> {
  const current = cache.get(MachineClaims, claim.metadata.name);
  const isAsPlanned = (index: number): boolean =>
    sameJson(current?.spec.machines[index], claim.spec.machines[index]) &&
    sameJson(current?.status?.machines[index], claim.status?.machines[index]);
  if (!current || isDeleting(current) !== isDeleting(claim) || ![...records.keys()].every(isAsPlanned))
    throw staleCacheError("claims");
  const { resourceVersion } = current.metadata;
  const machines = current.spec.machines.map((record, index) => records.get(index) ?? record);
  await client.patch(MachineClaims, current, { metadata: { resourceVersion }, spec: { machines } });
}

/** Throws if the Node has a pod of the namespace that the plan did not know of. */
async function verifyPods(node: string, namespace: string, { pods }: Snapshot, { client }: Context): Promise<void> {
  const fieldSelector = formatFieldSelector([{ path: "spec.nodeName", is: node }]);
  const live = (await client.list(Pods, { namespace, fieldSelector })).filter((pod) => !hasEnded(pod));
  const known = pods.filter(
    (pod) => pod.node === node && pod.namespace === namespace && !["succeeded", "failed"].includes(pod.activity),
  );
  if (live.length > known.length) throw staleCacheError("pods");
}

/** The summary that the owner should carry, if it differs from the one that it has. */
export function changedSummary(owner: Owner, outcome: Outcome): { summary: GrantSummary | undefined } | undefined {
  const shown = grantSummary(owner.object);
  const summary = outcome.summary ?? summaryWithoutGrant(owner, shown);
  const { since, ...before } = shown ?? {};
  if (sameJson(shown && before, summary)) return undefined;
  return { summary: summary && { ...summary, since: (shown?.phase === summary.phase && since) || timestamp() } };
}

/** The summary for an owner that no longer has a grant. */
function summaryWithoutGrant({ answer }: Owner, shown: GrantSummary | undefined): GrantSummary | undefined {
  // A refusal that was passed to `Owner.answer` has stopped the workload, so it stays on show.
  if (!shown || !(shown.attempt || (answer && shown.phase === "Failed"))) return undefined;
  const { phase, reason, message, attempt } = shown;
  if (phase === "Failed") return { phase, reason, message, attempt };
  return { phase: "Released", reason: "NotNeeded", message: "The machines have been given back.", attempt };
}

export async function annotate(
  { kind, object }: Owner,
  summary: GrantSummary | undefined,
  { client }: Context,
): Promise<void> {
  const annotations = { [GRANT_ANNOTATION]: summary ? JSON.stringify(summary) : null };
  await client.patch(kind, object, { metadata: { uid: object.metadata.uid, annotations } });
}

/** Removes an owner's finalizers once its deletion can no longer leak a machine. */
export async function dropFinalizers(
  owner: Owner,
  { grant, settled }: Outcome,
  snapshot: Snapshot,
  { client }: Context,
): Promise<void> {
  const { kind, object, need, instaScaleLabels } = owner;
  const over = need.stage === "ended" || snapshot.settings.releaseAll;
  if (!settled || (grant && !over) || snapshot.unknown.has(need.owner.uid)) return;
  const names = [
    ...(over || need.stage !== "wanting" ? [MACHINES_FINALIZER] : []),
    ...(instaScaleLabels ? [INSTASCALE_FINALIZER] : []),
  ];
  if (!object.metadata.finalizers?.some((name) => names.includes(name))) return;
  const live = await ifVisible(client.get(kind, object));
  if (live?.metadata.uid !== object.metadata.uid) return;
  const finalizers = live.metadata.finalizers?.filter((name) => !names.includes(name));
  await client.patch(kind, live, { metadata: { resourceVersion: live.metadata.resourceVersion, finalizers } });
}
