// The one order in which waiting work is served, by the queue and by the allocator alike.
import type { AppWrapper } from "../api/appwrapper.js";
import type { RecentUse } from "../api/queue-report.js";
import { keyOf } from "../kube/objects.js";
import { groupBy } from "../support/collections.js";
import { type Amounts, gpusIn, UNIT } from "./amounts.js";

export interface Rank {
  readonly namespace: string;
  readonly priority: number;
  /** Epoch milliseconds. */
  readonly createdAt: number;
  /** Breaks ties: creation times are whole seconds. */
  readonly key: string;
}

/** What decides a namespace's turn among the others. */
export interface Standing {
  /** What it runs now plus what it ran lately, in the units of `weightOf`. */
  readonly use: number;
  /**
   * The highest priority with which its work can overtake other namespaces. Undefined if its priorities count only
   * within it.
   */
  readonly priorityCap?: number | undefined;
}

const USE_HALF_LIFE_MS = 3_600_000;
/** One GPU weighs as much as this many CPUs, or this much memory. */
const [CPUS_PER_GPU, BYTES_PER_GPU] = [8, 64 * 2 ** 30];
/** The weight of work that requests nothing, so that it too uses up its namespace's turn. */
const LEAST_WEIGHT = 0.01;

/** The order within one namespace, front first. */
export function byRank(a: Rank, b: Rank): number {
  return b.priority - a.priority || byAge(a, b);
}

function byAge(a: Rank, b: Rank): number {
  return a.createdAt - b.createdAt || (a.key < b.key ? -1 : Number(a.key > b.key));
}

/** With `now`, the wrapper has gained `priorityslope` for each second since its creation. */
export function rankOf(wrapper: AppWrapper, now?: number): Rank {
  const { priority = 0, priorityslope = 0 } = wrapper.spec;
  const { namespace = "", creationTimestamp = "" } = wrapper.metadata;
  const createdAt = Date.parse(creationTimestamp);
  const gained = now === undefined ? 0 : (priorityslope * Math.max(0, now - createdAt)) / 1000;
  return { namespace, priority: priority + gained, createdAt, key: keyOf(wrapper) };
}

/** The rank by the priority that the dispatcher last reported, for readers that do not know its settings. */
export function reportedRank(wrapper: AppWrapper): Rank {
  const rank = rankOf(wrapper);
  const reported = wrapper.spec.priorityslope ? wrapper.status?.systempriority : undefined;
  return { ...rank, priority: reported ?? rank.priority };
}

/** Converts resources to one number for fair sharing, in units of one GPU. */
export function weightOf(total: Amounts): number {
  const { cpu = 0, memory = 0 } = total;
  return Math.max(LEAST_WEIGHT, gpusIn(total), cpu / UNIT / CPUS_PER_GPU, memory / UNIT / BYTES_PER_GPU);
}

/** The moving average of what a namespace has had running. */
export function averageUse(use: RecentUse | undefined, now: number): number {
  if (!use) return 0;
  const kept = 0.5 ** (Math.max(0, now - Date.parse(use.at)) / USE_HALF_LIFE_MS);
  return use.average * kept + use.running * (1 - kept);
}

function clusterPriority({ priority }: Rank, { priorityCap }: Standing): number {
  return priorityCap === undefined ? 0 : Math.min(priority, priorityCap);
}

/** Whether `a` goes before `b` by priority, and not merely by its turn. */
export function outranks(a: Rank, b: Rank, standingOf: (namespace: string) => Standing): boolean {
  if (a.namespace === b.namespace) return a.priority > b.priority;
  return clusterPriority(a, standingOf(a.namespace)) > clusterPriority(b, standingOf(b.namespace));
}

/** One item's turn. Set `added` to the use that serving it has added, before asking for the next turn. */
export interface Turn<T> {
  readonly item: T;
  added: number;
}

/** Yields each item in its turn. The namespace with the least use goes next, with its best item. */
export function* takeTurns<T extends { readonly rank: Rank }>(
  items: readonly T[],
  standingOf: (namespace: string) => Standing,
): Generator<Turn<T>> {
  const lines = [...groupBy(items, ({ rank }) => rank.namespace)].map(([namespace, own]) => {
    return { ...standingOf(namespace), waiting: own.sort((a, b) => byRank(b.rank, a.rank)) };
  });
  type Line = (typeof lines)[number];
  const front = ({ waiting }: Line): Rank => (waiting.at(-1) as T).rank;
  const byTurn = (a: Line, b: Line): number =>
    clusterPriority(front(b), b) - clusterPriority(front(a), a) || a.use - b.use || byAge(front(a), front(b));
  // Both lists are sorted backwards, so that the next item can be popped off the end cheaply.
  lines.sort((a, b) => byTurn(b, a));
  while (lines.length > 0) {
    const line = lines.pop() as Line;
    const turn = { item: line.waiting.pop() as T, added: 0 };
    yield turn;
    line.use += turn.added;
    if (line.waiting.length > 0) lines.splice(lines.findLastIndex((other) => byTurn(line, other) < 0) + 1, 0, line);
  }
}
