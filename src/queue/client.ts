import { type AppWrapper, type AppWrapperState, AppWrappers, hasFinished } from "../api/appwrapper.js";
import { grantSummary } from "../api/grant-summary.js";
import { causeOf, lacksRoom } from "../api/reasons.js";
import type { KubeClient } from "../kube/client.js";
import { byRank, reportedRank } from "../placement/order.js";

/** A v1beta1 AppWrapper, as the queue sees it. */
export interface QueueEntry {
  readonly namespace: string;
  readonly name: string;
  readonly state: AppWrapperState;
  /** From 1, among the listed wrappers that wait. Absent once dispatched. */
  readonly position?: number;
  readonly priority: number;
  readonly createdAt: string;
  /** A stable code. Absent until the operator has seen the wrapper. */
  readonly reason?: string;
  readonly message?: string;
}

export interface QueueClient {
  /** Those that wait, front first, then those that run, then those that have ended. */
  list(options?: { readonly allNamespaces?: boolean }): Promise<QueueEntry[]>;
}

export function queueClient(client: KubeClient): QueueClient {
  return {
    list: async ({ allNamespaces } = {}) =>
      queueEntries(await client.list(AppWrappers, { namespace: allNamespaces ? undefined : client.namespace })),
  };
}

function queueEntries(wrappers: readonly AppWrapper[]): QueueEntry[] {
  const stageOf = (wrapper: AppWrapper): number => (hasFinished(wrapper) ? 2 : wrapper.status?.canrun ? 1 : 0);
  return wrappers
    .map((wrapper) => ({ wrapper, stage: stageOf(wrapper), rank: reportedRank(wrapper) }))
    .sort((a, b) => a.stage - b.stage || byRank(a.rank, b.rank))
    .map(({ wrapper, stage, rank }, index) => {
      const { name, namespace = "", creationTimestamp: createdAt = "" } = wrapper.metadata;
      const cause = causeOf(wrapper);
      const machines = grantSummary(wrapper);
      // While machines are what it lacks, how they stand says more than that the cluster is full.
      const waitsForMachines = lacksRoom(cause?.reason) && machines && !["Ready", "Released"].includes(machines.phase);
      const { reason, message = wrapper.status?.message } = (waitsForMachines ? machines : cause) ?? {};
      const state = wrapper.status?.state ?? "Pending";
      return {
        namespace,
        name,
        state,
        position: stage === 0 ? index + 1 : undefined,
        priority: rank.priority,
        createdAt,
        reason,
        message,
      };
    });
}
