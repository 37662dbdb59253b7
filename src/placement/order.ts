import type { AppWrapper } from "../api/appwrapper.js";
import { keyOf } from "../kube/objects.js";

export interface Rank {
  readonly priority: number;
  /** Epoch milliseconds. */
  readonly createdAt: number;
  /** Breaks ties: creation times are whole seconds. */
  readonly key: string;
}

/** The front of the queue first. */
export function byRank(a: Rank, b: Rank): number {
  return b.priority - a.priority || a.createdAt - b.createdAt || (a.key < b.key ? -1 : Number(a.key > b.key));
}

/** With `now`, the wrapper has gained `priorityslope` for each second since its creation. */
export function rankOf(wrapper: AppWrapper, now?: number): Rank {
  const { priority = 0, priorityslope = 0 } = wrapper.spec;
  const createdAt = Date.parse(wrapper.metadata.creationTimestamp ?? "");
  const gained = now === undefined ? 0 : (priorityslope * Math.max(0, now - createdAt)) / 1000;
  return { priority: priority + gained, createdAt, key: keyOf(wrapper) };
}

/** The rank by the priority that the dispatcher last reported, for readers that do not know its settings. */
export function reportedRank(wrapper: AppWrapper): Rank {
  const rank = rankOf(wrapper);
  const reported = wrapper.spec.priorityslope ? wrapper.status?.systempriority : undefined;
  return { ...rank, priority: reported ?? rank.priority };
}
