import { openScope } from "../support/async.js";
import { formatDuration } from "../support/duration.js";
import { messageOf, TimeoutError } from "../support/errors.js";
import type { KubeClient } from "./client.js";
import { isExpired, isTransient } from "./errors.js";
import type { Kind } from "./kind.js";
import { localCopy } from "./local-copy.js";
import type { KubeObject, ObjectRef, Stored } from "./objects.js";
import type { ListOptions } from "./options.js";
import { byName } from "./selector.js";

/**
 * Yields the whole collection now and after each change, until the client's signal aborts.
 * It rides out a server restart, but throws if the first list fails or the server refuses.
 */
export async function* snapshots<T extends KubeObject>(
  client: KubeClient,
  kind: Kind<T>,
  options: ListOptions = {},
): AsyncGenerator<Stored<T>[]> {
  let listed = false;
  for await (const event of localCopy(client, kind, options, (object) => object)) {
    if (event.type === "FAILED" && !(listed && (isTransient(event.error) || isExpired(event.error)))) throw event.error;
    if (!("items" in event)) continue;
    listed = true;
    yield [...event.items.values()];
  }
  client.signal?.throwIfAborted();
}

export interface WaitOptions {
  /** What is awaited, for the time-out's message: "the node to be ready". */
  readonly what: string;
  /** Default: no limit. */
  readonly timeoutMs?: number | undefined;
}

type Falsy = undefined | null | false;

/** Watches a collection until `check` returns something truthy, and returns that. */
export async function waitForList<T extends KubeObject, R>(
  client: KubeClient,
  kind: Kind<T>,
  check: (items: Stored<T>[]) => R | Falsy,
  { what, timeoutMs, ...list }: ListOptions & WaitOptions,
): Promise<R> {
  const error = (): Error => new TimeoutError(`gave up waiting for ${what} after ${formatDuration(timeoutMs ?? 0)}`);
  const scope = openScope(client.signal, timeoutMs === undefined ? undefined : { ms: timeoutMs, error });
  try {
    for await (const items of snapshots(client.with({ signal: scope.signal }), kind, list)) {
      const result = check(items);
      if (result) return result;
    }
    throw new TimeoutError(`stopped waiting for ${what}: ${messageOf(scope.signal.reason)}`);
  } finally {
    scope.close();
  }
}

/** Watches one object, which `check` sees as undefined while it is absent. */
export function waitForObject<T extends KubeObject, R>(
  client: KubeClient,
  kind: Kind<T>,
  { name, namespace }: ObjectRef,
  check: (object: Stored<T> | undefined) => R | Falsy,
  options: WaitOptions,
): Promise<R> {
  return waitForList(client, kind, ([object]) => check(object), { ...options, namespace, fieldSelector: byName(name) });
}
