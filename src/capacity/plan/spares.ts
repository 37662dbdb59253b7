// Machines whose holder has left. They pass to the next workload that fits them, stay warm for a while, or go back.
import type { MachineClaim } from "../../api/machine-claim.js";
import { OWNER_LABEL, type OwnerRef } from "../../api/machine-grant.js";
import { groupBy } from "../../support/collections.js";
import { formatDuration } from "../../support/duration.js";
import type { Choice, Order } from "./candidates.js";
import type { Clock } from "./clock.js";
import { podsPerNode, roomOn } from "./fit.js";
import { chargeOf, type Limits } from "./limits.js";
import { giveBack, type Machine } from "./machines.js";
import { offerKey, type Snapshot } from "./snapshot.js";

/** How long to wait for the last holder's pods to leave: those that are terminating, and those that are not yet. */
const [TERMINATING_MS, LINGERING_MS] = [3 * 60_000, 20_000];
/** Each holder adds a term to a machine's meter, and a claim must stay far below the size limit of an object. */
const MAX_TERMS_PER_CLAIM = 1000;

export class Spares {
  readonly #snapshot: Snapshot;
  readonly #clock: Clock;
  readonly #machines: readonly Machine[];
  /** The spares that could be handed over now, by offer. */
  readonly #free: ReadonlyMap<string, Machine[]>;
  readonly #waiting: ReadonlySet<string>;

  /** `waiting` are the namespaces in which a gang waits for machines. */
  constructor(machines: readonly Machine[], waiting: ReadonlySet<string>, snapshot: Snapshot, clock: Clock) {
    [this.#machines, this.#waiting, this.#snapshot, this.#clock] = [machines, waiting, snapshot, clock];
    const free = machines.filter((machine) => this.#isFit(machine) && this.#isEmpty(machine));
    this.#free = groupBy(free, ({ claim }) => offerKey(claim.spec.offer));
  }

  /** Whether a machine that its holder no longer needs should stay for another. */
  keeps(machine: Machine, { namespace }: OwnerRef): boolean {
    return this.#isFit(machine) && (this.#snapshot.settings.keepWarm > 0 || this.#isAwaited(namespace));
  }

  /** How many machines of each offer a workload of the namespace could have at once. */
  countsFor(namespace: string): Map<string, number> {
    const counts = [...this.#free.keys()].map((key) => [key, this.#freeFor(namespace, key).length] as const);
    return new Map(counts.filter(([, count]) => count > 0));
  }

  /** The spares that could be used for the order's machines. The one that was left last comes first. */
  matching({ offer, demand, podsPerMachine }: Order, namespace: string, choice: Choice): Machine[] {
    const needed = Math.min(podsPerMachine, demand.count);
    return this.#freeFor(namespace, offerKey(offer))
      .filter(({ node }) => node && podsPerNode(demand, node, roomOn(node, choice.daemonSets), choice) >= needed)
      .sort((a, b) => leftAt(b).localeCompare(leftAt(a)));
  }

  /** Gives back the spares that nobody has taken and that have no reason to stay. Call it after all holders. */
  settle(limits: Limits, isBlocked: (namespace: string) => boolean): void {
    const { keepWarm } = this.#snapshot.settings;
    const left = this.#machines.filter(({ record, state }) => !record.holder && state !== "releasing");
    for (const siblings of groupBy(left, ({ record }) => record.lastHolder?.owner.uid).values()) {
      const { namespace = "" } = siblings[0]?.record.lastHolder?.owner ?? {};
      // A waiting gang may need all of one holder's machines, so the empty ones are kept until the rest are empty too.
      const expected = this.#isAwaited(namespace) && siblings.some((machine) => this.#isEmptying(machine));
      for (const machine of siblings) {
        const warm =
          keepWarm > 0 &&
          (this.#isEmpty(machine) || this.#isEmptying(machine)) &&
          !limits.isWanted(chargeOf(machine.claim, machine.index)) &&
          !isBlocked(namespace) &&
          !this.#clock.elapsed(leftAt(machine), keepWarm);
        if (this.#isFit(machine) && (expected || warm)) continue;
        const message = `No workload took it over${keepWarm > 0 ? ` within ${formatDuration(keepWarm)}` : ""}.`;
        giveBack(machine, { reason: "NotNeeded", message }, this.#clock.timestamp);
      }
    }
  }

  #freeFor(namespace: string, key: string): Machine[] {
    const anywhere = this.#snapshot.settings.handOver === "cluster";
    return (this.#free.get(key) ?? []).filter(
      ({ record }) => !record.holder && (anywhere || record.lastHolder?.owner.namespace === namespace),
    );
  }

  #isAwaited(namespace: string): boolean {
    return this.#snapshot.settings.handOver === "cluster" ? this.#waiting.size > 0 : this.#waiting.has(namespace);
  }

  #isFit({ claim, state, record }: Machine): boolean {
    const { settings, offers } = this.#snapshot;
    const { offer, strategy, adopted, nodeLabels, machines } = claim.spec;
    return (
      settings.handOver !== "off" &&
      !settings.releaseAll &&
      state === "ready" &&
      offer.removable &&
      // Machines of format 1, which have no predicted Node, and InstaScale's name their first holder in their template,
      // so they cannot be handed over.
      offer.node !== undefined &&
      strategy !== "reuse" &&
      !adopted &&
      !nodeLabels &&
      (record.meter?.terms.length ?? 0) * machines.length < MAX_TERMS_PER_CLAIM &&
      isCurrent(claim, offers)
    );
  }

  /** The last holder's pods are gone, and no more can come, since the Node no longer has its owner label. */
  #isEmpty({ pods, nodeName = "" }: Machine): boolean {
    return pods.every(({ daemon }) => daemon) && !this.#snapshot.nodes.get(nodeName)?.labels[OWNER_LABEL];
  }

  #isEmptying(machine: Machine): boolean {
    const leaving = machine.pods.every(({ daemon, terminating }) => daemon || terminating);
    return !this.#isEmpty(machine) && !this.#clock.elapsed(leftAt(machine), leaving ? TERMINATING_MS : LINGERING_MS);
  }
}

/** Whether the claim's source is unchanged, so that a new machine from it would be the same as the claim's. */
export function isCurrent({ spec: { offer } }: MachineClaim, offers: Snapshot["offers"]): boolean {
  return offers.some(
    (one) => one.source === offer.source && one.type === offer.type && one.revision === offer.revision,
  );
}

function leftAt({ record }: Machine): string {
  return record.lastHolder?.leftAt ?? "";
}
