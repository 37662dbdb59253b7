import { isConflict, staleCacheError } from "../../kube/errors.js";
import { resourceName } from "../../kube/kind.js";
import { isDeleting, type KubeObject, keyOf, type Stored } from "../../kube/objects.js";
import { messageOf } from "../../support/errors.js";
import type { View } from "../cache/view.js";
import { applyChanges, type Change } from "./changes.js";
import { addFinalizer, hasFinalizer, removeFinalizer } from "./finalizers.js";
import type { Result } from "./result.js";
import { type StatusOf, type StatusReport, withReport, writeStatus } from "./status.js";
import { byOwner, bySameName, type Trigger } from "./triggers.js";
import type { Context, Controller, ControllerOptions } from "./types.js";

/** A context bound to the object being reconciled. Its functions can be destructured. */
export interface ObjectContext<T extends KubeObject> extends Context {
  /** Makes the changes in order, with the object as owner. It skips those that would change nothing. */
  apply(changes: readonly Change[]): Promise<void>;
  /** Sets status fields and standard conditions, stamped with generation and time. Writes only on a change. */
  report(report: StatusReport<T>): Promise<void>;
  /** Replaces the whole status, for kinds whose conditions are not standard. Writes only on a change. */
  setStatus(status: StatusOf<T>): Promise<void>;
}

type Step<T extends KubeObject> = (object: Stored<T>, context: ObjectContext<T>) => Promise<Result>;

export interface ObjectControllerOptions<T extends KubeObject> extends ControllerOptions {
  /** Children, whose changes wake the object that controls them. */
  readonly owns?: readonly View[];
  readonly watches?: readonly Trigger[];
  /** Brings the cluster in line with one object. It is not called once the object is being deleted. */
  readonly reconcile: Step<T>;
  readonly finalizer?: {
    readonly name: string;
    /** Whether to add it before `reconcile`. Default: always. */
    readonly needed?: (object: Stored<T>, context: Context) => boolean;
    /** Runs on deletion. The finalizer stays if this throws or asks for a requeue. */
    readonly cleanup: Step<T>;
  };
  /** Runs when the key names no object: deleted, or out of the view. */
  readonly gone?: (key: string, context: Context) => Promise<Result>;
  /** Tells the object's owner of a failure, before the back-off. Default: a Warning Event. */
  readonly onError?: (object: Stored<T>, error: unknown, context: ObjectContext<T>) => Promise<void>;
}

/** A controller that looks after each object of one kind. */
export function defineController<T extends KubeObject>(root: View<T>, options: ObjectControllerOptions<T>): Controller {
  const { owns = [], watches = [], gone, onError } = options;
  return {
    ...options,
    triggers: [bySameName(root), ...owns.map((child) => byOwner(child, root)), ...watches],
    allKeys: (cache) => cache.list(root).map(keyOf),
    async reconcile(key, base): Promise<Result> {
      const object = base.cache.get(root, key);
      if (!object) return base.cache.isSetAside(root, key) ? undefined : gone?.(key, base);
      const { context, latest } = bindTo(root, object, base);
      try {
        return await advance(root, options, latest, context);
      } catch (error) {
        if (isConflict(error)) throw error;
        if (messageOf(error) === `${resourceName(root)} "${object.metadata.name}" not found`) {
          throw staleCacheError(root.plural);
        }
        if (!onError) base.events.warning(object, "ReconcileFailed", messageOf(error));
        await onError?.(object, error, context).catch((second: unknown) => {
          base.log.warn({ error: second }, "cannot report the failure on the object");
        });
        throw error;
      }
    },
  };
}

async function advance<T extends KubeObject>(
  root: View<T>,
  { finalizer, reconcile }: ObjectControllerOptions<T>,
  latest: () => Stored<T>,
  context: ObjectContext<T>,
): Promise<Result> {
  const object = latest();
  if (!isDeleting(object)) {
    const wanted = finalizer && (finalizer.needed?.(object, context) ?? true);
    if (wanted) await addFinalizer(context.client, root, object, finalizer.name);
    return reconcile(latest(), context);
  }
  if (!finalizer || !hasFinalizer(object, finalizer.name)) return undefined;
  const unfinished = await finalizer.cleanup(object, context);
  return unfinished ?? removeFinalizer(context.client, root, latest(), finalizer.name);
}

function bindTo<T extends KubeObject>(
  root: View<T>,
  object: Stored<T>,
  base: Context,
): { context: ObjectContext<T>; latest: () => Stored<T> } {
  // Following our own writes to the object keeps a second one in the same run from conflicting with the first.
  let latest = object;
  const client = base.client.observedBy({
    written(_kind, written): void {
      if (written.metadata.uid !== object.metadata.uid) return;
      latest = (root.keep ? base.cache.get(root, object) : undefined) ?? (written as Stored<T>);
    },
  });
  const setStatus = async (status: StatusOf<T>): Promise<void> => {
    await writeStatus(client, root, latest, status);
  };
  const context: ObjectContext<T> = {
    ...base,
    client,
    setStatus,
    apply: (changes) => applyChanges({ client, cache: base.cache }, changes, object),
    report: (report) => setStatus(withReport<T>(latest, report, object.metadata.generation)),
  };
  return { context, latest: () => latest };
}

export interface LoopOptions extends Omit<ControllerOptions, "concurrency"> {
  /** A change in any of these views starts a pass. Changes during a pass merge into one more. */
  readonly watches: readonly View[];
  readonly run: (context: Context) => Promise<Result>;
}

/** A controller that decides for the whole cluster, one pass at a time. Its only key is its name. */
export function defineLoop(options: LoopOptions): Controller {
  const keys = (): string[] => [options.name];
  return {
    // One key stands for everything here, so it must not back off for long.
    backoff: { firstMs: 5, maxMs: 30_000 },
    ...options,
    concurrency: 1,
    triggers: options.watches.map((view) => ({ view, keys })),
    allKeys: keys,
    reconcile: (_key, context) => options.run(context),
  };
}
