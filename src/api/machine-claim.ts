// The record of machines: every purchase is written down in a MachineClaim before it is made.
import type * as z from "zod";
import { defineKind } from "../kube/kind.js";
import { isDeleting, type KubeObject, type StringMap } from "../kube/objects.js";
import type { Taint } from "./core.js";
import type { machineClaimSchema } from "./machine-claim-schema.js";
import { OWNER_LABEL, type OwnerRef, POOL_LABEL } from "./machine-grant.js";

/** Label on whatever a backend makes, and on its Nodes: the name of the claim. */
export const CLAIM_LABEL = "slipway.dev/claim";

/** A bought Node registers with this taint, so that no pod lands on it before it has a holder. */
export const UNASSIGNED_TAINT = {
  key: OWNER_LABEL,
  value: "unassigned",
  effect: "NoSchedule",
} as const satisfies Taint;

export type MachineClaim = KubeObject & z.infer<typeof machineClaimSchema>;
export type ClaimSpec = MachineClaim["spec"];
export type ClaimStatus = NonNullable<MachineClaim["status"]>;
/** What the allocator has decided about one machine of a claim. */
export type ClaimedMachine = ClaimSpec["machines"][number];
/** What the backend reports of the machine at the same index. */
export type ObservedMachine = ClaimStatus["machines"][number];
export type Instance = NonNullable<ObservedMachine["instances"]>[number];
export type Holder = NonNullable<ClaimedMachine["holder"]>;
export type Meter = NonNullable<ClaimedMachine["meter"]>;
export type Price = NonNullable<ClaimSpec["offer"]["price"]>;

export const MachineClaims = defineKind<MachineClaim>(
  "slipway.dev/v1alpha1",
  "MachineClaim",
  "machineclaims",
  "Cluster",
);

/** The claim that a set, Machine or Node belongs to. Format 1 wrote no claim label: its pools became the claims. */
export function claimNameOf(labels: Readonly<StringMap> | undefined): string | undefined {
  return labels?.[CLAIM_LABEL] ?? labels?.[POOL_LABEL];
}

/** Whether the machine at this index is on its way back, or back. */
export function isReleased(claim: MachineClaim, index: number): boolean {
  return claim.spec.machines[index]?.release !== undefined || isDeleting(claim);
}

/** Whether the machine at this index no longer exists, and so no longer costs money or counts against a limit. */
export function isGone({ status }: MachineClaim, index: number): boolean {
  return status?.machines[index]?.goneAt !== undefined;
}

/** Who a machine is charged to, on the bill and against the limits. */
export function payerOf(machine: ClaimedMachine | undefined): OwnerRef | undefined {
  return (machine?.holder ?? machine?.lastHolder)?.owner;
}
