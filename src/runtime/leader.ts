import { type Lease, Leases } from "../api/coordination.js";
import type { KubeClient } from "../kube/client.js";
import { isAlreadyExists, isConflict } from "../kube/errors.js";
import type { ObjectRef, Stored } from "../kube/objects.js";
import { microTimestamp } from "../kube/time.js";
import { openScope, pause } from "../support/async.js";
import { SlipwayError } from "../support/errors.js";
import type { Logger } from "./log.js";

export interface LeaseTiming {
  /** How long a standby waits after the last renewal that it saw. */
  readonly leaseDuration: number;
  /** How long the leader trusts a renewal. The gap to `leaseDuration` is for its writes in flight. */
  readonly renewDeadline: number;
  readonly retryPeriod: number;
}

/** Renewals are the only traffic at rest, so they are also how a dead connection is noticed. */
const MAX_REQUEST_MS = 10_000;
/** A standby counts the expiry from when it saw the last renewal, so each late look adds to a failover. */
const LOOKS_PER_RENEWAL = 4;

export class LeadershipLostError extends SlipwayError {
  override name = "LeadershipLostError";
}

/** Holds a Lease. All times are this process's monotonic clock: another machine's `renewTime` is never trusted. */
export class LeaderElector {
  readonly #client: KubeClient;
  readonly #ref: ObjectRef;
  readonly #identity: string;
  readonly #timing: LeaseTiming;
  readonly #log: Logger;
  #seen: { lease: Stored<Lease>; at: number } | undefined;
  #trustedUntil = 0;

  constructor(client: KubeClient, ref: ObjectRef, identity: string, timing: LeaseTiming, log: Logger) {
    this.#client = client.with({ timeoutMs: Math.min(timing.renewDeadline / 2, MAX_REQUEST_MS) });
    this.#ref = ref;
    this.#identity = identity;
    this.#timing = timing;
    this.#log = log;
  }

  /** Resolves true once this process leads; false if `signal` aborts first. `onWait` is called once if it must wait. */
  async acquire(signal: AbortSignal, onWait?: () => void): Promise<boolean> {
    for (let first = true; !signal.aborted; first = false) {
      if (await this.#attempt(signal)) return true;
      if (first) onWait?.();
      await pause((this.#timing.retryPeriod / LOOKS_PER_RENEWAL) * (1 + Math.random() * 0.2), signal);
    }
    return false;
  }

  /** Renews until `signal` aborts. Rejects when the Lease is lost. */
  async hold(signal: AbortSignal): Promise<void> {
    const remaining = (): number => this.#trustedUntil - performance.now();
    for (;;) {
      await pause(Math.min(this.#timing.retryPeriod, remaining()), signal);
      if (signal.aborted) return;
      this.assertLeading();
      const scope = openScope(signal, { ms: remaining(), error: () => new SlipwayError("the renew deadline passed") });
      await this.#attempt(scope.signal);
      scope.close();
    }
  }

  /** There is no fencing, and a stalled process misses renewals without noticing. So each write asks first. */
  assertLeading(): void {
    if (performance.now() >= this.#trustedUntil) {
      throw new LeadershipLostError(`lost the Lease ${this.#ref.namespace}/${this.#ref.name}`);
    }
  }

  /** Lets a standby take over at once. Call only when all work has stopped. */
  async release(): Promise<void> {
    this.#trustedUntil = 0;
    const scope = openScope(undefined, {
      ms: this.#timing.renewDeadline / 2,
      error: () => new SlipwayError("timed out"),
    });
    const client = this.#client.with({ signal: scope.signal });
    try {
      const lease = await client.get(Leases, this.#ref);
      if (lease.spec?.holderIdentity !== this.#identity) return;
      await client.replace(Leases, { ...lease, spec: { ...lease.spec, holderIdentity: "", leaseDurationSeconds: 1 } });
    } catch (error) {
      this.#log.warn({ error }, "cannot release the Lease; it will expire");
    } finally {
      scope.close();
    }
  }

  async #attempt(signal: AbortSignal): Promise<boolean> {
    const client = this.#client.with({ signal });
    const startedAt = performance.now();
    try {
      const current = await this.#observe(client);
      if (this.#isAnothers()) {
        this.#trustedUntil = 0;
        return false;
      }
      const spec = this.#claim(current);
      const lease = current
        ? await client.replace(Leases, { ...current, spec })
        : await client.create(Leases, { metadata: this.#ref, spec });
      this.#seen = { lease, at: startedAt };
      this.#trustedUntil = startedAt + this.#timing.renewDeadline;
      return true;
    } catch (error) {
      if (!isConflict(error) && !isAlreadyExists(error) && !signal.aborted)
        this.#log.warn({ error }, "cannot update the Lease");
      return false;
    }
  }

  async #observe(client: KubeClient): Promise<Stored<Lease> | undefined> {
    const lease = await client.find(Leases, this.#ref);
    // A deleted Lease leaves the last sighting in force, since its holder may not have noticed yet.
    if (lease && lease.metadata.resourceVersion !== this.#seen?.lease.metadata.resourceVersion) {
      this.#seen = { lease, at: performance.now() };
    }
    return lease;
  }

  #isAnothers(): boolean {
    const { holderIdentity, leaseDurationSeconds = 0 } = this.#seen?.lease.spec ?? {};
    if (!this.#seen || !holderIdentity || holderIdentity === this.#identity) return false;
    return performance.now() < this.#seen.at + leaseDurationSeconds * 1000;
  }

  #claim(current: Lease | undefined): Lease["spec"] {
    const now = microTimestamp();
    const renewing = current?.spec?.holderIdentity === this.#identity;
    return {
      holderIdentity: this.#identity,
      leaseDurationSeconds: Math.ceil(this.#timing.leaseDuration / 1000),
      acquireTime: renewing ? current.spec?.acquireTime : now,
      renewTime: now,
      leaseTransitions: (current?.spec?.leaseTransitions ?? 0) + (current && !renewing ? 1 : 0),
    };
  }
}
