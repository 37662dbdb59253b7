import { defineKind } from "../kube/kind.js";
import type { KubeObject } from "../kube/objects.js";

export interface PriorityClass extends KubeObject {
  value: number;
  globalDefault?: boolean;
  preemptionPolicy?: "PreemptLowerPriority" | "Never";
}

export const PriorityClasses = defineKind<PriorityClass>(
  "scheduling.k8s.io/v1",
  "PriorityClass",
  "priorityclasses",
  "Cluster",
);
