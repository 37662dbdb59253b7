// What a pass has decided for one holder, in the form in which it is written.
import { type ClaimedMachine, type MachineClaim, payerOf } from "../../api/machine-claim.js";
import type { GrantSpec, OwnerRef } from "../../api/machine-grant.js";
import { groupBy } from "../../support/collections.js";
import { sameJson } from "../../support/json.js";
import { formatPrice } from "../../support/money.js";
import type { Allocation, Notice } from "./allocation.js";
import { listed, type NewClaim, pricePerHourOf } from "./claims.js";
import type { Machine } from "./machines.js";
import { type Report, reportOf } from "./status.js";

/** New records for some of a claim's machines, by index. The others may belong to other holders. */
export interface ClaimChange {
  readonly claim: MachineClaim;
  readonly records: ReadonlyMap<number, ClaimedMachine>;
}

/** The changes for one holder. They must be written in the order of these fields. */
export interface Outcome extends Report {
  readonly owner: OwnerRef;
  /**
   * Nodes that are handed over because they seem to have no pod of a namespace. The cache may be behind, so the writer
   * must confirm that with the API server first.
   */
  readonly emptied: ReadonlyArray<{ readonly node: string; readonly namespace: string }>;
  /** The grant to store. Undefined if the holder should have none. */
  readonly grant: GrantSpec | undefined;
  readonly changes: readonly ClaimChange[];
  readonly purchases: readonly NewClaim[];
  readonly notices: readonly Notice[];
  /** True if the owner's finalizer may be removed: the backend has agreed to remove every machine. */
  readonly settled: boolean;
}

export function changesOf(machines: readonly Machine[]): ClaimChange[] {
  const changed = machines.filter(({ claim, index, record }) => !sameJson(record, claim.spec.machines[index]));
  return [...groupBy(changed, ({ claim }) => claim)].map(([claim, own]) => {
    return { claim, records: new Map(own.map(({ index, record }) => [index, record])) };
  });
}

export function outcomeOf(allocation: Allocation, wasLive: readonly Machine[]): Outcome {
  const { need, grant, machines, purchases, notices, takenOver } = allocation;
  const bought = purchases.flatMap(({ spec }) => spec.machines.map(() => spec));
  if (bought.length > 0) {
    const message = `Asked for ${listed(bought)} (attempt ${grant?.attempt}), at ${formatPrice(pricePerHourOf(bought))}.`;
    notices.push({ type: "normal", reason: "MachinesRequested", message });
  }
  const live = new Set(allocation.live);
  const left = grant?.release ? [] : wasLive.filter((machine) => !live.has(machine) && machine.work.length === 0);
  const emptied = [...left, ...takenOver].flatMap(({ claim, index, nodeName: node }) => {
    const { namespace = "" } = payerOf(claim.spec.machines[index]) ?? {};
    return node === undefined ? [] : { node, namespace };
  });
  const settled = machines.every(
    ({ state, claim, record }) => state === "gone" || !record.holder || claim.status?.releaseAccepted,
  );
  const changes = changesOf(machines);
  return { owner: need.owner, emptied, grant, changes, purchases, notices, settled, ...reportOf(allocation) };
}
