import { MachineCatalogs, MachineReports } from "../api/machine-catalog.js";
import { MachineClaims } from "../api/machine-claim.js";
import { MachineUsages } from "../api/machine-usage.js";
import type { Objects } from "../explain/snapshot.js";
import * as sources from "../explain/sources.js";
import type { KubeClient } from "../kube/client.js";
import { WatchedCollections } from "../kube/collections.js";
import { ingressOf } from "../ray/client.js";
import { pause } from "../support/async.js";
import { messageOf } from "../support/errors.js";
import { sameJson } from "../support/json.js";
import { catalogReader } from "./catalogs.js";
import { NO_ROWS, type Status, type Tables, type Update } from "./protocol.js";
import { gapsOf, tablesOf } from "./rows.js";

export interface FeedOptions {
  /** Undefined for all. */
  readonly namespace: string | undefined;
  readonly operatorNamespace: string;
  readonly flags: readonly string[];
}

/** Changes that come closer together than this go out as one update. */
const BATCH_MS = 300;
/** How often to check the operator again, since no event announces a Lease that runs out. */
const RECHECK_MS = 10_000;

/** One set of watches, shared by every open page. It runs until the client's signal aborts. */
export class Feed {
  readonly #listeners = new Set<(update: Update) => void>();
  #tables = NO_ROWS;
  #status: Status;

  constructor(client: KubeClient, options: FeedOptions) {
    const { namespace, flags } = options;
    // A URL may carry a user and password.
    const server = new URL(client.connection.server).host;
    this.#status = { server, namespace, flags, loaded: false, gaps: gapsOf({ gaps: {} }) };
    void this.#run(client, options);
  }

  get tables(): Tables {
    return this.#tables;
  }

  /** Calls `listener` with all rows now, and then with each change. Returns a function that unsubscribes. */
  subscribe(listener: (update: Update) => void): () => void {
    this.#listeners.add(listener);
    listener({ status: this.#status, changes: this.#tables });
    return () => this.#listeners.delete(listener);
  }

  async #run(client: KubeClient, { namespace, operatorNamespace }: FeedOptions): Promise<void> {
    const watched = new WatchedCollections<Objects>(client, {
      ...sources.workloadSources(namespace),
      ...sources.accountSources(namespace),
      ...sources.meshSources(namespace),
      ...sources.numaSources(),
      ...sources.operatorSources(operatorNamespace),
      claims: sources.sourceOf(MachineClaims),
      usagePages: sources.sourceOf(MachineUsages),
      machineCatalogs: sources.sourceOf(MachineCatalogs),
      machineReports: sources.sourceOf(MachineReports, namespace),
    });
    const readCatalogs = catalogReader(client);
    const { signal } = client;
    while (!signal?.aborted) {
      await watched.changed.wait(signal, RECHECK_MS);
      const [snapshot, { loaded, failure }] = [watched.current(), watched];
      const outage = failure ? messageOf(failure) : undefined;
      const status = { ...this.#status, loaded, outage, gaps: gapsOf(snapshot) };
      try {
        const catalogs = await readCatalogs(snapshot.accounts ?? []);
        const context = { namespace, catalogs, now: Date.now(), ingress: ingressOf(client) };
        this.#publish(status, tablesOf(snapshot, context));
      } catch (error) {
        this.#publish({ ...status, outage: `an object could not be read: ${messageOf(error)}` }, this.#tables);
      }
      await pause(BATCH_MS, signal);
    }
  }

  #publish(status: Status, tables: Tables): void {
    const changed = (Object.keys(tables) as Array<keyof Tables>)
      .map((name) => [name, difference(this.#tables[name], tables[name])] as const)
      .filter(([, rows]) => Object.keys(rows).length > 0);
    const isNews = changed.length > 0 || !sameJson(status, this.#status);
    [this.#status, this.#tables] = [status, tables];
    if (isNews) for (const listener of this.#listeners) listener({ status, changes: Object.fromEntries(changed) });
  }
}

function difference(before: Readonly<Record<string, object>>, after: Readonly<Record<string, object>>): object {
  return Object.fromEntries([
    ...Object.keys(before).flatMap((key) => (Object.hasOwn(after, key) ? [] : [[key, null]])),
    ...Object.entries(after).filter(([key, row]) => JSON.stringify(row) !== JSON.stringify(before[key])),
  ]);
}
