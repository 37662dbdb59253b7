// Tenants cannot see other namespaces' work, so the queue reports each namespace's positions in a QueueReport there.
import { defineKind } from "../kube/kind.js";
import type { KubeObject } from "../kube/objects.js";

export interface RecentUse {
  /** The weight of the work that runs now. */
  running: number;
  /** Its moving average, as of `at`. */
  average: number;
  at: string;
}

export interface QueuePlace {
  name: string;
  /** From 1, among all wrappers of the cluster that wait. */
  position: number;
  /** When it starts at the latest, if all work ahead of it ends by its stated time limit. */
  startsBy?: string | undefined;
  /** Set while nodes are kept for it. */
  reservation?: { nodes: number; since: string } | undefined;
}

export interface QueueReport extends KubeObject {
  report: {
    use?: RecentUse | undefined;
    priorityCap?: number | undefined;
    waiting: QueuePlace[];
  };
}

export const QueueReports = defineKind<QueueReport>("slipway.dev/v1alpha1", "QueueReport", "queuereports");

/** The name of the one report in a namespace. */
export const QUEUE_REPORT_NAME = "queue";
