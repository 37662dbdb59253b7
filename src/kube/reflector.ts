import { setImmediate } from "node:timers/promises";
import { pause } from "../support/async.js";
import { type BackoffPolicy, backoffDelay, jitter } from "../support/backoff.js";
import type { KubeClient } from "./client.js";
import { ApiError, isExpired, isNotFound } from "./errors.js";
import type { Kind } from "./kind.js";
import type { KubeObject, Stored } from "./objects.js";
import type { ListOptions } from "./options.js";
import type { WatchEvent } from "./watch-stream.js";

export type Reflection<T extends KubeObject> =
  | WatchEvent<T>
  /** A fresh list begins. Collect its pages on the side, and swap them in at `LISTED`. */
  | { readonly type: "LISTING" }
  | { readonly type: "PAGE"; readonly items: Stored<T>[] }
  | { readonly type: "LISTED"; readonly resourceVersion: string }
  /** A request failed. It is tried again after a back-off, unless the reader stops. */
  | { readonly type: "FAILED"; readonly error: unknown };

export interface ReflectorTiming {
  readonly backoff: BackoffPolicy;
  /** Each watch asks to last between this and twice this. */
  readonly watchSeconds: number;
}

const DEFAULT_TIMING: ReflectorTiming = { backoff: { firstMs: 800, maxMs: 15_000 }, watchSeconds: 300 };
const BACKOFF_RESET_MS = 120_000;
const SHORTEST_HEALTHY_WATCH_MS = 1000;

/**
 * Follows a collection until the client's signal aborts: lists it, watches from there, resumes after a break and
 * lists again when history has run out. It never gives up.
 *
 * It pages rather than asking for a streaming list, which needs an etcd with watch progress.
 */
export async function* reflect<T extends KubeObject>(
  client: KubeClient,
  kind: Kind<T>,
  options: ListOptions = {},
  timing: ReflectorTiming = DEFAULT_TIMING,
): AsyncGenerator<Reflection<T>> {
  let resourceVersion: string | undefined;
  let failures = 0;
  let lastFailureAt = 0;

  while (!client.signal?.aborted) {
    let openedAt = Number.POSITIVE_INFINITY;
    const lasted = (): boolean => performance.now() - openedAt >= SHORTEST_HEALTHY_WATCH_MS;
    try {
      if (resourceVersion === undefined) resourceVersion = yield* listAll(client, kind, options);

      const startedFrom: string = resourceVersion;
      const timeoutSeconds = Math.round(jitter(timing.watchSeconds));
      for await (const event of client.watch(kind, { ...options, resourceVersion, timeoutSeconds })) {
        openedAt = Math.min(openedAt, performance.now());
        resourceVersion = event.object.metadata.resourceVersion;
        yield event;
      }
      if (resourceVersion !== startedFrom || lasted()) continue;
    } catch (error) {
      if (client.signal?.aborted) return;
      if (needsFreshList(error)) resourceVersion = undefined;
      // To resume costs the server little, so a watch that worked starts its back-off afresh. A list is not so cheap.
      else if (lasted()) failures = 0;
      yield { type: "FAILED", error };
    }
    failures = performance.now() - lastFailureAt > BACKOFF_RESET_MS ? 1 : failures + 1;
    lastFailureAt = performance.now();
    await pause(jitter(backoffDelay(timing.backoff, failures)), client.signal);
  }
}

async function* listAll<T extends KubeObject>(
  client: KubeClient,
  kind: Kind<T>,
  options: ListOptions,
): AsyncGenerator<Reflection<T>, string> {
  let resourceVersion = "";
  yield { type: "LISTING" };
  for await (const page of readAhead(client.pages(kind, options))) {
    resourceVersion = page.resourceVersion;
    yield { type: "PAGE", items: page.items };
  }
  yield { type: "LISTED", resourceVersion };
  return resourceVersion;
}

/** Asks for the next page before it yields one, so that the server works while the reader does. */
async function* readAhead<T>(pages: AsyncIterator<T>): AsyncGenerator<T> {
  for (let page = await pages.next(); !page.done; ) {
    const next = pages.next();
    // The request goes out only once the event loop has had a turn. If it fails, that is thrown below.
    await Promise.race([next.catch(() => undefined), setImmediate()]);
    yield page.value;
    page = await next;
  }
}

// "Too large" is what a server restored from a backup says of a version that it never had.
function needsFreshList(error: unknown): boolean {
  return (
    isExpired(error) || isNotFound(error) || (error instanceof ApiError && /too large resource/i.test(error.message))
  );
}
