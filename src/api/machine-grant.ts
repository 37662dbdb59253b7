// A MachineGrant records what one workload asked for, and how its attempts went. The machines are in MachineClaims.
import type * as z from "zod";
import { defineKind } from "../kube/kind.js";
import { isDeleting, type KubeObject } from "../kube/objects.js";
import type { machineGrantSchema } from "./machine-grant-schema.js";

/** Label and taint on a bought Node: the uid of its holder. */
export const OWNER_LABEL = "slipway.dev/owner";
/** Label on a bought Node: which of its holder's pod groups it is for. */
export const POOL_LABEL = "slipway.dev/pool";
/** On a claim until its machines are gone, and on its owner until the backend has agreed to remove them. */
export const MACHINES_FINALIZER = "slipway.dev/machines";

export type MachineGrant = KubeObject & z.infer<typeof machineGrantSchema>;
export type GrantSpec = MachineGrant["spec"];
export type GrantStatus = NonNullable<MachineGrant["status"]>;
export type GrantPool = GrantSpec["pools"][number];
export type OwnerRef = GrantSpec["owner"];
export type GrantRelease = NonNullable<GrantSpec["release"]>;

export const MachineGrants = defineKind<MachineGrant>(
  "slipway.dev/v1alpha1",
  "MachineGrant",
  "machinegrants",
  "Cluster",
);

/** The version of the records that this release writes. */
export const GRANT_FORMAT = 2;

export function grantName(ownerUid: string): string {
  return `grant-${ownerUid}`;
}

/** Whether the grant's machines are on their way back, or back. */
export function isEnding(grant: MachineGrant): boolean {
  return grant.spec.release !== undefined || isDeleting(grant);
}

/** Whether the owner may start: its whole gang has machines, or has had them. */
export function isReady(grant: MachineGrant): boolean {
  return !isEnding(grant) && grant.spec.readyAt !== undefined;
}
