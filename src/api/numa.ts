import type * as z from "zod";
import type { Condition } from "../kube/conditions.js";
import { defineKind } from "../kube/kind.js";
import type { KubeObject } from "../kube/objects.js";
import type { groupConfigSchema, numaOperatorSchema, numaSchedulerSchema } from "./numa-schema.js";

type WithConditions<T extends { status?: object | undefined }> = Omit<T, "status"> & {
  status?: Omit<NonNullable<T["status"]>, "conditions"> & { conditions?: Condition[] };
};

export type NumaResourcesOperator = KubeObject & WithConditions<z.input<typeof numaOperatorSchema>>;
export type NumaResourcesScheduler = KubeObject & WithConditions<z.input<typeof numaSchedulerSchema>>;
export type NodeGroup = NonNullable<NonNullable<NumaResourcesOperator["spec"]>["nodeGroups"]>[number];
export type GroupConfig = z.input<typeof groupConfigSchema>;

const API_VERSION = "nodetopology.openshift.io/v1";
export const NumaResourcesOperators = defineKind<NumaResourcesOperator>(
  API_VERSION,
  "NUMAResourcesOperator",
  "numaresourcesoperators",
  "Cluster",
);
export const NumaResourcesSchedulers = defineKind<NumaResourcesScheduler>(
  API_VERSION,
  "NUMAResourcesScheduler",
  "numaresourcesschedulers",
  "Cluster",
);

/** Each kind has one object, of this name. */
export const NUMA_OPERATOR_NAME = "numaresourcesoperator";
export const NUMA_SCHEDULER_NAME = "numaresourcesscheduler";
