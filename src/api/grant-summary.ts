// Tenants cannot read MachineGrants, so each owner carries a summary of its own. It is for display, and never trusted.
import type { KubeObject } from "../kube/objects.js";
import { isRecord, tryParseJson } from "../support/json.js";
import type { GrantStatus } from "./machine-grant.js";

/** Annotation on an AppWrapper or Workload: a `GrantSummary` as JSON. */
export const GRANT_ANNOTATION = "slipway.dev/grant";

/**
 * `Waiting`: nothing is bought yet. `Provisioning`: the machines are booting. `Ready`: all have joined.
 * `Releasing`, `Released`: they are going or gone. `Failed`: there will be no further attempt.
 */
export type GrantPhase = "Waiting" | "Provisioning" | "Ready" | "Releasing" | "Released" | "Failed";

export interface GrantSummary {
  phase: GrantPhase;
  /** A stable code for the cause. */
  reason: string;
  message: string;
  /** When this phase began. */
  since?: string;
  /** When the machines were asked for. */
  heldSince?: string;
  /** When they should all have joined, going by how long such machines last took. */
  expectedAt?: string;
  attempt?: number;
  /** The uid by which the machines know the owner. It differs from the owner's own after a restore from backup. */
  holder?: string;
  machines?: GrantStatus["machines"];
  /** Indexes of the pod groups that run on the machines. */
  podGroups?: number[];
}

export function grantSummary(owner: Pick<KubeObject, "metadata">): GrantSummary | undefined {
  const text = owner.metadata.annotations?.[GRANT_ANNOTATION];
  const summary = text && tryParseJson(text);
  return isSummary(summary) ? summary : undefined;
}

/** The summary, if the owner lacks its machines: they have neither all joined nor been given back. */
export function unmetGrant(owner: Pick<KubeObject, "metadata">): GrantSummary | undefined {
  const summary = grantSummary(owner);
  return summary?.phase === "Ready" || summary?.phase === "Released" ? undefined : summary;
}

function isSummary(value: unknown): value is GrantSummary {
  if (!isRecord(value)) return false;
  const { phase, reason, message, machines = [] } = value;
  const texts = [phase, reason, message].every((field) => typeof field === "string");
  return texts && Array.isArray(machines) && machines.every(isRecord);
}
