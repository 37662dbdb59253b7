import type { KubeClient } from "../../kube/client.js";
import { type Condition, type ConditionUpdate, mergeConditions } from "../../kube/conditions.js";
import type { Kind } from "../../kube/kind.js";
import type { KubeObject, Stored } from "../../kube/objects.js";
import { isRecord, type JsonObject, mergePatch, sameJson } from "../../support/json.js";

export type StatusOf<T> = T extends { status?: infer Status } ? NonNullable<Status> : never;

/** Status fields to set. One given as undefined is removed; one left out stays. Conditions are merged by type. */
export type StatusReport<T> = Partial<Omit<StatusOf<T>, "conditions">> & {
  readonly conditions?: readonly ConditionUpdate[];
};

/**
 * Makes `status` the object's status, and writes nothing if it is already. Fails with a conflict if the object has
 * changed since it was read. Returns the object as it now is.
 */
export async function writeStatus<T extends KubeObject>(
  client: KubeClient,
  kind: Kind<T>,
  object: Stored<NoInfer<T>>,
  status: StatusOf<T>,
): Promise<Stored<T>> {
  const current = statusOf(object);
  if (sameJson(current, status)) return object;
  const patch = { metadata: { resourceVersion: object.metadata.resourceVersion }, status: mergePatch(current, status) };
  return client.patch(kind, object, patch, { subresource: "status" });
}

/** The object's status with a report folded in. `generation` is the one that the controller acted on. */
export function withReport<T extends KubeObject>(object: T, report: StatusReport<T>, generation?: number): StatusOf<T> {
  const current = statusOf(object);
  const existing = current.conditions as Condition[] | undefined;
  const conditions = report.conditions ? mergeConditions(existing, report.conditions, { generation }) : existing;
  const status: unknown = { ...current, ...report, conditions };
  return status as StatusOf<T>;
}

function statusOf(object: KubeObject): JsonObject {
  return "status" in object && isRecord(object.status) ? object.status : {};
}
