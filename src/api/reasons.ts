// Why a workload waits or ended. Programs match on these codes, so once released a code and its meaning never change.
import type { AppWrapperCondition, AppWrapperStatus } from "./appwrapper.js";

/** The wrapper lacks nodes, so new machines could help. */
const LACKS_ROOM = [
  /** The nodes that it may use have too little of a resource. */
  "InsufficientResources",
  /** They have enough in all, but in pieces smaller than a pod. */
  "ResourcesScattered",
  /** There is room, behind a taint. */
  "UntoleratedTaint",
  /** No usable node meets its selector or affinity. */
  "NoMatchingNode",
  /** A node has room, but its kubelet demands one NUMA zone, and none is enough. */
  "NoNumaZone",
  /** There is room, but it is kept for a gang that is ahead of it. */
  "BehindReservation",
  "WaitingForMachines",
] as const;

export type RoomReason = (typeof LACKS_ROOM)[number];

export type QueueReason =
  | RoomReason
  // The state is Pending.
  | "QuotaExceeded"
  | "AccessCheckMissing"
  | "Unreviewed"
  | "DiscoveryFailed"
  | "Requeued"
  // The state is Running.
  | "CreatingItems"
  | "ItemsCreated"
  | "PodsUnschedulable"
  // The state is Pending, but the wrapper is still dispatched.
  | "Suspended"
  // The state is final.
  | "Completed"
  | "InvalidWrapper"
  | "ItemRefused"
  | "ItemFailed"
  | "ItemsDeleted"
  | "DeadlineExceeded"
  | "RequeuesSpent"
  | "MachinesFailed";

/** The `reason` of a grant and of its summary. */
export type GrantReason =
  // Nothing is bought yet.
  | "NoBackend"
  | "BackendError"
  | "MachineLimit"
  | "GpuLimit"
  | "BehindOthers"
  | "PurchasesPaused"
  | "BudgetSpent"
  | "PriceUnknown"
  | "ReleasingAll"
  | "VolumeMissing"
  // The request was refused before anything was bought.
  | "InvalidRequest"
  | "UnknownMachineType"
  | "MachineTooSmall"
  | "MachineTainted"
  | "NoMatchingMachine"
  | "MachineTypeNotAllowed"
  | "AboveLimit"
  // The machines are held.
  | "Booting"
  | "MachinesReady"
  | "BudgetNearlySpent"
  | "GpusIdle"
  | "SetBusy"
  | "ReplicasChanged"
  // The machines were given back.
  | "MachineFailed"
  | "ProvisioningTimeout"
  | "NeverStarted"
  | "ImagePullFailed"
  | "PodsCannotRun"
  | "MachineUnhealthy"
  | "Idle"
  | "WorkEnded"
  | "HeldTooLong"
  | "TakenBack"
  | "NotNeeded"
  | "ReleaseOverdue";

/** A v1beta1 condition whose `reason` is a `QueueReason`. MCAD's own reasons are too coarse to act on. */
export const CAUSE_CONDITION = "Cause";
/** A v1beta1 condition whose `reason` is a `Placement`. A wrapper that MCAD dispatched has none. */
export const PLACEMENT_CONDITION = "Placement";

/** A v1beta1 condition whose `message` is the wrapper's uid when the queue first saw it. */
export const IDENTITY_CONDITION = "Identity";

/**
 * A v1beta1 condition which says that the queue is deleting the items, so that this is not mistaken for a user's
 * deletion.
 */
export const TEARDOWN_CONDITION = "Teardown";

/** Where a dispatched wrapper's pods go: to free room, to its own machines, or to nodes that an autoscaler will add. */
export type Placement = "Cluster" | "Machines" | "Autoscaler";

export interface Cause {
  readonly reason: QueueReason;
  readonly message: string;
}

interface HasStatus {
  readonly status?: AppWrapperStatus | undefined;
}

export function wrapperCondition({ status }: HasStatus, type: string): AppWrapperCondition | undefined {
  return status?.conditions?.find((condition) => condition.type === type);
}

/** Why the wrapper is in its state, and since when. Undefined until the dispatcher has seen it. */
export function causeOf(wrapper: HasStatus): (Cause & { readonly since: string | undefined }) | undefined {
  const { reason, message = "", lastTransitionMicroTime: since } = wrapperCondition(wrapper, CAUSE_CONDITION) ?? {};
  return reason ? { reason: reason as QueueReason, message, since } : undefined;
}

export function placementOf(wrapper: HasStatus): Placement | undefined {
  return wrapperCondition(wrapper, PLACEMENT_CONDITION)?.reason as Placement | undefined;
}

/** The uid that a wrapper's pods, items and machines carry. A restore from backup changes the uid, but not this. */
export function identityOf(wrapper: HasStatus & { readonly metadata: { readonly uid?: string } }): string {
  return wrapperCondition(wrapper, IDENTITY_CONDITION)?.message ?? wrapper.metadata.uid ?? "";
}

export function isTearingDown(wrapper: HasStatus): boolean {
  return wrapperCondition(wrapper, TEARDOWN_CONDITION) !== undefined;
}

export function lacksRoom(reason: string | undefined): boolean {
  return LACKS_ROOM.some((code) => code === reason);
}

/** A message about missing room starts with MCAD's sentence, which its users' tools look for. */
export const INSUFFICIENT = "Insufficient resources to dispatch AppWrapper.";

/** Removes that sentence from a message for people, to whom it adds nothing. */
export function withoutMcadPrefix(message: string): string {
  return message.replace(`${INSUFFICIENT} `, "");
}
