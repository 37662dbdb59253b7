import { CustomResourceDefinitions } from "../../api/crd.js";
import type { KfDefFailure } from "../../api/kfdef.js";
import { Subscriptions } from "../../api/olm.js";
import { MissingApiError } from "../../kube/errors.js";
import { isDeleting, type Manifest, type Stored } from "../../kube/objects.js";
import { containsJson, digest } from "../../support/json.js";
import { during, Waiting } from "../outcomes.js";
import { type Cluster, describe, idOf, type ObjectId } from "./cluster.js";
import { disowning, isOwnedBy, mayDelete, type Owner, planWrite, type Wanted } from "./ownership.js";
import { unsubscribe } from "./subscriptions.js";

export const FIELD_MANAGER = "slipway-mesh";
/**
 * How long to wait for a deleted object's finalizers. There is a limit, since their operator may never have started.
 */
const FINALIZER_TIMEOUT_MS = 2 * 60_000;

export interface Identity {
  readonly uid: string;
  readonly resourceVersion: string;
}

/** For each object that was last found up to date, its version, by a digest of what was wanted. */
export type Settled = Map<string, Identity>;

/** Writes and deletes objects for one pass over one KfDef. */
export class Applier {
  readonly cluster: Cluster;
  /** Pass this to the next Applier, which then neither reads nor writes an object that has not changed. */
  readonly settled: Settled = new Map();
  /** Objects that are no longer wanted, but that a KfDef may not delete. */
  readonly kept: ObjectId[] = [];
  readonly #before: Settled;
  readonly #inUse = new Set<string>();

  constructor(cluster: Cluster, before: Settled) {
    this.cluster = cluster;
    this.#before = before;
  }

  ensure(wanted: Wanted, owner: Owner, clash: KfDefFailure = "ApplyFailed"): Promise<Identity> {
    return during(describe(idOf(wanted.object)), "ApplyFailed", async () => {
      const identity = await this.#ensure(wanted, owner, clash).catch((error: unknown) => {
        if (error instanceof MissingApiError) this.cluster.observe(CustomResourceDefinitions);
        throw error;
      });
      this.#inUse.add(identity.uid);
      return identity;
    });
  }

  /** Deletes, last first, those of these objects that are the owner's and that this pass has not ensured. */
  async removeAll(ids: readonly ObjectId[], owner: Owner): Promise<void> {
    for (const id of ids.toReversed()) await during(describe(id), "ApplyFailed", () => this.#remove(id, owner));
  }

  async #ensure({ object, ifFound }: Wanted, owner: Owner, clash: KfDefFailure): Promise<Identity> {
    const { cluster } = this;
    const { kind, ref } = await cluster.requireAddress(idOf(object));
    const key = digest([object, ifFound, owner.tracker?.metadata.uid]);
    const settle = ({ uid, resourceVersion }: Identity): Identity => {
      this.settled.set(key, { uid, resourceVersion });
      return { uid, resourceVersion };
    };

    const known = this.#before.get(key);
    if (known && cluster.observe(kind, ref) === known.resourceVersion) return settle(known);
    const live = await cluster.find(kind, ref);
    if (known && live?.metadata.resourceVersion === known.resourceVersion) return settle(known);
    if (live && isDeleting(live)) throw new Waiting("WaitingForObject", "it is still being deleted");

    const namespaced = { ...object, metadata: { ...object.metadata, ...ref } };
    const write = await planWrite(cluster, { object: namespaced, ifFound }, live, owner, clash);
    // An object that was left alone is not remembered as settled, because we may adopt it once its owner has gone.
    if (live && !write) return live.metadata;
    if (live && containsJson(live, write)) return settle(live.metadata);
    return settle((await cluster.client.apply(kind, write as Manifest, { fieldManager: FIELD_MANAGER })).metadata);
  }

  async #remove(id: ObjectId, owner: Owner): Promise<void> {
    const found = await this.cluster.findRecorded(id);
    if (!found || this.#inUse.has(found.live.metadata.uid)) return;
    const { kind, live } = found;
    if (!isOwnedBy(live, owner)) return;
    if (!isDeleting(live) && !(await mayDelete(this.cluster, live, owner))) {
      await this.cluster.client.patch(kind, live, disowning(live, owner));
      return void this.kept.push(idOf(live));
    }
    const isSubscription = kind.group === Subscriptions.group && kind.kind === Subscriptions.kind;
    if (!isDeleting(live))
      await (isSubscription ? unsubscribe(this.cluster, live) : this.cluster.client.delete(kind, live));
    if (!live.metadata.finalizers?.length) return;

    // Wait for the finalizers, because the next object to be deleted may be the operator that has to run them.
    const left = finalizerTimeLeft(live);
    if (left > 0) throw new Waiting("WaitingForObject", `waiting for ${live.metadata.finalizers.join(", ")}`, left);
  }
}

function finalizerTimeLeft({ metadata: { deletionTimestamp } }: Stored<Manifest>): number {
  return FINALIZER_TIMEOUT_MS - (deletionTimestamp ? Date.now() - Date.parse(deletionTimestamp) : 0);
}
