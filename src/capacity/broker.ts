// Creates and ends grants. It is one loop over all owners, because the limits are shared.

import { AppWrappers } from "../api/appwrapper.js";
import { GRANT_ANNOTATION, type GrantSummary, grantSummary } from "../api/grant-summary.js";
import { KUEUE_VERSIONS } from "../api/kueue.js";
import {
  currentStatus,
  grantName,
  isEnding,
  isHolding,
  MACHINES_FINALIZER,
  type MachineGrant,
  MachineGrants,
  OWNER_LABEL,
} from "../api/machine-grant.js";
import { Pods } from "../api/pod.js";
import { ifVisible, isConflict, isNotFound, MissingApiError } from "../kube/errors.js";
import type { Kind } from "../kube/kind.js";
import { isDeleting, keyOf, type Stored } from "../kube/objects.js";
import { timestamp } from "../kube/time.js";
import { byRank } from "../placement/order.js";
import { type Context, type Result, requeueAt } from "../runtime/index.js";
import { breather, mapConcurrently } from "../support/async.js";
import { sameJson } from "../support/json.js";
import { CATALOG_MS, CATALOG_RETRY_MS } from "./backends/registry.js";
import type { Buyer } from "./buyer.js";
import { INSTASCALE_FINALIZER } from "./instascale.js";
import type { Owner } from "./owners/owner.js";
import { review } from "./review.js";
import type { CapacitySettings } from "./settings.js";
import { summarize } from "./summary.js";

type Grant = Stored<MachineGrant>;

const CONCURRENCY = 8;
/** Summaries beyond these wait for the next pass, so that a crowd of waiters never delays a release. */
const MAX_SUMMARIES = 32;
const RETRY_MS = 1000;
const RELEASING_ALL: GrantSummary = {
  phase: "Waiting",
  reason: "ReleasingAll",
  message: "An administrator has set capacity.releaseAll, so no machines are bought.",
};

/** One pass over every owner and grant. A failure with one owner stops no other. */
export class BrokerPass {
  readonly #context: Context;
  readonly #settings: CapacitySettings;
  readonly #buyer: Buyer;
  readonly #breathe: () => Promise<void> | undefined;
  /** Why the owners that got nothing did not, by uid. */
  readonly #denials = new Map<string, GrantSummary>();
  readonly #failed = new Set<Owner>();
  #dueAt = Number.POSITIVE_INFINITY;
  #summaries = 0;

  constructor(context: Context, settings: CapacitySettings, buyer: Buyer) {
    this.#context = context;
    this.#settings = settings;
    this.#buyer = buyer;
    this.#breathe = breather(context.signal);
  }

  /** `leftAlone` are uids of owners that exist but must be left alone. */
  async run(owners: readonly Owner[], leftAlone: ReadonlySet<string>): Promise<Result> {
    const known = new Set([...leftAlone, ...owners.map(({ ref }) => ref.uid)]);
    const orphans = this.#context.cache.list(MachineGrants).filter((grant) => !known.has(grant.spec.owner.uid));
    await mapConcurrently(owners, CONCURRENCY, (owner) => this.#guarded(owner, () => this.#review(owner)));
    await mapConcurrently(orphans, CONCURRENCY, (grant) => this.#guarded(undefined, () => this.#sweep(grant)));
    for (const owner of owners) await this.#guarded(owner, () => this.#adopt(owner));
    for (const owner of owners.filter(({ stage }) => stage === "wanting").sort((a, b) => byRank(a.rank, b.rank))) {
      await this.#guarded(owner, () => this.#buy(owner));
    }
    await mapConcurrently(owners, CONCURRENCY, (owner) => this.#guarded(owner, () => this.#report(owner)));
    return requeueAt(this.#dueAt);
  }

  async #review(owner: Owner): Promise<void> {
    const { client, events } = this.#context;
    const grant = this.#grantOf(owner);
    if (!grant || isDeleting(grant)) return;
    if (owner.stage === "ended" || this.#settings.releaseAll) return void (await client.delete(MachineGrants, grant));
    if (isEnding(grant)) return;

    let { change, dueAt } = review(owner, grant, this.#settings, Date.now());
    const unsure = change?.release?.reason === "NeverStarted" && owner.started === undefined;
    if (unsure && (await this.#hasStartedPod(owner))) change = { started: true };
    this.#wakeAt(dueAt);
    if (!change) return;
    await client.patch(MachineGrants, grant, {
      metadata: { resourceVersion: grant.metadata.resourceVersion },
      spec: change,
    });
    const { release } = change;
    if (release?.final || release?.retryAt) events.warning(owner.object, release.reason, release.message);
  }

  async #hasStartedPod({ ref }: Owner): Promise<boolean> {
    const pods = await this.#context.client.list(Pods, { namespace: ref.namespace });
    return pods.some(
      ({ spec, status }) => spec.nodeSelector?.[OWNER_LABEL] === ref.uid && (status?.phase ?? "Pending") !== "Pending",
    );
  }

  /** Ends a grant whose owner is gone, or has been stripped of all that made it one. The cache alone proves neither. */
  async #sweep(grant: Grant): Promise<void> {
    const { client } = this.#context;
    const { owner } = grant.spec;
    if (isDeleting(grant)) return;
    const kinds: Kind[] =
      owner.kind === AppWrappers.kind ? [AppWrappers] : KUEUE_VERSIONS.map(({ Workloads }) => Workloads);
    for (const kind of this.#settings.releaseAll ? [] : kinds) {
      const live = await client.find(kind, owner).catch((error: unknown) => {
        if (!(error instanceof MissingApiError)) throw error;
      });
      if (live?.metadata.uid === owner.uid && live.metadata.finalizers?.length) return;
    }
    await client.delete(MachineGrants, grant);
  }

  async #adopt(owner: Owner): Promise<void> {
    if (!owner.instaScaleLabels || this.#grantOf(owner)) return;
    if (!(await this.#buyer.adopt(owner, owner.instaScaleLabels)))
      await this.#dropFinalizers(owner, [INSTASCALE_FINALIZER]);
  }

  async #buy(owner: Owner): Promise<void> {
    const grant = this.#grantOf(owner);
    if (grant && (isHolding(grant) || isDeleting(grant) || grant.spec.release?.final)) return;
    const retryAt = Date.parse(grant?.spec.release?.retryAt ?? "");
    if (retryAt > Date.now()) return this.#wakeAt(retryAt);
    const denial = this.#settings.releaseAll ? RELEASING_ALL : await this.#buyer.buy(owner, grant);
    if (!denial) return;
    this.#denials.set(owner.ref.uid, denial);
    // What OCM or a management cluster offers can change with no event here.
    if (denial.reason === "BackendError") this.#wakeAt(Date.now() + CATALOG_RETRY_MS);
    if (denial.phase === "Failed") this.#wakeAt(Date.now() + CATALOG_MS);
  }

  async #report(owner: Owner): Promise<void> {
    const grant = this.#grantOf(owner);
    const shown = grantSummary(owner.object);
    const summary = this.#denials.get(owner.ref.uid) ?? (grant ? summarize(grant) : afterwards(owner, shown));
    const { since: _since, ...before } = shown ?? {};
    await owner.answer?.(this.#context, grant, summary);

    if (!sameJson(shown && before, summary)) {
      if (!grant && this.#summaries++ >= MAX_SUMMARIES) this.#wakeAt(0);
      else
        await this.#annotate(
          owner,
          summary && { ...summary, since: (shown?.phase === summary.phase && shown.since) || timestamp() },
        );
    }
    if (grant && isEnding(grant) && (currentStatus(grant)?.releaseAccepted || !isHolding(grant))) {
      if (isDeleting(grant)) await this.#dropFinalizers(owner, [MACHINES_FINALIZER, INSTASCALE_FINALIZER]);
    } else if (!grant && (owner.stage !== "wanting" || this.#settings.releaseAll)) {
      await this.#dropFinalizers(owner, [MACHINES_FINALIZER]);
    }
  }

  async #annotate({ kind, object }: Owner, summary: GrantSummary | undefined): Promise<void> {
    const annotations = { [GRANT_ANNOTATION]: summary ? JSON.stringify(summary) : null };
    await this.#context.client.patch(kind, object, { metadata: { uid: object.metadata.uid, annotations } });
  }

  async #dropFinalizers({ kind, object }: Owner, names: readonly string[]): Promise<void> {
    if (!object.metadata.finalizers?.some((name) => names.includes(name))) return;
    const { client } = this.#context;
    const live = await ifVisible(client.get(kind, object));
    if (live?.metadata.uid !== object.metadata.uid) return;
    const finalizers = live.metadata.finalizers?.filter((name) => !names.includes(name));
    await client.patch(kind, live, { metadata: { resourceVersion: live.metadata.resourceVersion, finalizers } });
  }

  async #guarded(owner: Owner | undefined, work: () => Promise<void>): Promise<void> {
    if (owner && this.#failed.has(owner)) return;
    await this.#breathe();
    try {
      await work();
    } catch (error) {
      this.#context.signal.throwIfAborted();
      if (owner) this.#failed.add(owner);
      this.#wakeAt(Date.now() + RETRY_MS);
      const level = isConflict(error) || isNotFound(error) ? "debug" : "error";
      this.#context.log[level](
        { error, owner: owner && keyOf(owner.ref) },
        "cannot settle an owner's machines; retrying",
      );
    }
  }

  #grantOf({ ref }: Owner): Grant | undefined {
    return this.#context.cache.get(MachineGrants, grantName(ref.uid));
  }

  #wakeAt(time: number | undefined): void {
    this.#dueAt = Math.min(this.#dueAt, time ?? Number.POSITIVE_INFINITY);
  }
}

/** What an owner without a grant is left with. */
function afterwards({ answer }: Owner, shown: GrantSummary | undefined): GrantSummary | undefined {
  // A refusal that was passed on as an answer has stopped the owner, so it is still the news.
  if (!shown || !(shown.attempt || (answer && shown.phase === "Failed"))) return undefined;
  const { phase, reason, message, attempt } = shown;
  if (phase === "Failed") return { phase, reason, message, attempt };
  return { phase: "Released", reason: "NotNeeded", message: "The machines have been given back.", attempt };
}
