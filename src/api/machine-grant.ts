// The ledger: every purchase of machines is written down in a MachineGrant before it is made.
import type * as z from "zod";
import { defineKind } from "../kube/kind.js";
import { isDeleting, type KubeObject } from "../kube/objects.js";
import type { machineGrantSchema } from "./machine-grant-schema.js";

/** Label and taint on a granted Node, and label on what a backend makes: the owner's uid. */
export const OWNER_LABEL = "slipway.dev/owner";
/** Label on a granted Node or Machine: the id of its pool. */
export const POOL_LABEL = "slipway.dev/pool";
/** On a grant until its machines are gone, and on its owner until the backend has agreed to remove them. */
export const MACHINES_FINALIZER = "slipway.dev/machines";

export type MachineGrant = KubeObject & z.infer<typeof machineGrantSchema>;
export type GrantSpec = MachineGrant["spec"];
export type GrantStatus = NonNullable<MachineGrant["status"]>;
export type GrantPool = GrantSpec["pools"][number];
export type GrantRelease = NonNullable<GrantSpec["release"]>;

export const MachineGrants = defineKind<MachineGrant>(
  "slipway.dev/v1alpha1",
  "MachineGrant",
  "machinegrants",
  "Cluster",
);

export function grantName(ownerUid: string): string {
  return `grant-${ownerUid}`;
}

/** The status, unless it still speaks of an earlier attempt. */
export function currentStatus({ spec, status }: MachineGrant): GrantStatus | undefined {
  return status?.attempt === spec.attempt ? status : undefined;
}

/** Whether the grant's machines are on their way back, or back. */
export function isEnding(grant: MachineGrant): boolean {
  return grant.spec.release !== undefined || isDeleting(grant);
}

/** Whether the grant may have machines, and so counts against the limits. */
export function isHolding(grant: MachineGrant): boolean {
  return currentStatus(grant)?.phase !== "Released";
}

export function isReady(grant: MachineGrant): boolean {
  return !isEnding(grant) && currentStatus(grant)?.phase === "Ready";
}
