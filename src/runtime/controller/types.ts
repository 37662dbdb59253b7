import type { KubeClient } from "../../kube/client.js";
import type { Kind } from "../../kube/kind.js";
import type { BackoffPolicy } from "../../support/backoff.js";
import type { CacheReader } from "../cache/reader.js";
import type { View } from "../cache/view.js";
import type { EventRecorder } from "../events.js";
import type { Logger } from "../log.js";
import type { Metrics } from "../metrics.js";
import type { Result } from "./result.js";
import type { Trigger } from "./triggers.js";

/** What a controller works with. */
export interface Context {
  readonly cache: CacheReader;
  /** Stops with `signal`, refuses to write once the Lease is in doubt, and shows its writes in the caches at once. */
  readonly client: KubeClient;
  readonly events: EventRecorder;
  readonly log: Logger;
  readonly metrics: Metrics;
  /** Aborts at the run's deadline, and when the process must stop. */
  readonly signal: AbortSignal;
  /** For a part that works `besidePredecessor`: the Deployment of the one that runs. */
  readonly predecessor?: string | undefined;
  /** The time, in epoch milliseconds. Timeouts are judged by it, so that a test can move it. */
  readonly now: () => number;
  /** Wakes a key of this controller. */
  enqueue(key: string): void;
}

export interface ControllerOptions {
  /** Unique in the process. It labels logs and metrics. */
  readonly name: string;
  /** Views that are read but wake nothing. */
  readonly reads?: readonly View[];
  /** Kinds that the controller can do without. It sleeps while any other kind that it names is not served. */
  readonly optional?: readonly Kind[];
  /** Kinds that must be served although they are not cached. */
  readonly requires?: readonly Kind[];
  /** The controller sleeps while any of these is served, such as a newer version of its kind. */
  readonly unless?: readonly Kind[];
  /** Default 8. */
  readonly concurrency?: number;
  /** Deadline of one run. Default 2 minutes. */
  readonly timeoutMs?: number;
  /** Delay after failures. Default: 5 ms, doubling to 1000 s. */
  readonly backoff?: BackoffPolicy;
  /** Runs on standbys too. Only for work that is safe without a leader. */
  readonly everyReplica?: boolean;
  /** Runs beside the workers while the controller is awake, until `context.signal` aborts: for other event sources. */
  readonly background?: (context: Context) => Promise<void>;
}

export interface PredecessorWatch {
  /** The controller stays awake beside it, and restarts when it comes or goes. */
  readonly beside: boolean;
  /** Undefined until it is known whether one runs. */
  current(): { readonly deployment: string | undefined } | undefined;
  onChange(listener: () => void): () => void;
}

/** The general form, over keys of any meaning. Most are made by `defineController` or `defineLoop`. */
export interface Controller extends ControllerOptions {
  /** The operator sets it, for each controller of a part. */
  readonly predecessors?: PredecessorWatch;
  readonly triggers: readonly Trigger[];
  /** Every key, for start-up, resyncs and changed settings. */
  allKeys(cache: CacheReader): Iterable<string>;
  reconcile(key: string, context: Context): Promise<Result>;
}

export function viewsOf({ triggers, reads = [] }: Controller): View[] {
  return [...new Set([...triggers.map(({ view }) => view), ...reads])];
}

export function kindsOf(controller: Controller): Kind[] {
  const { optional = [], requires = [], unless = [] } = controller;
  return [...viewsOf(controller), ...optional, ...requires, ...unless];
}
