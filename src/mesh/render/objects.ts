import { secretData } from "../../api/core.js";
import type { Manifest, StringMap } from "../../kube/objects.js";
import { InvalidInputError } from "../../support/errors.js";
import { isRecord, valueAt } from "../../support/json.js";

/** What others depend on comes first. Any other kind comes last. */
const ORDER = [
  ["Namespace"],
  ["ResourceQuota", "LimitRange", "PriorityClass"],
  ["Secret"],
  ["ConfigMap"],
  ["StorageClass", "PersistentVolume", "PersistentVolumeClaim"],
  ["ServiceAccount"],
  ["CustomResourceDefinition"],
  ["ClusterRole", "Role", "ClusterRoleBinding", "RoleBinding"],
  ["Service"],
  ["DaemonSet", "Pod", "ReplicationController", "ReplicaSet", "Deployment", "StatefulSet", "Job", "CronJob"],
  ["Ingress"],
  ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"],
  ["APIService"],
].flat();

export function inApplyOrder(objects: readonly Manifest[]): Manifest[] {
  const rank = ({ apiVersion, kind }: Manifest): number => {
    // Knative's Service is not the Service that workloads need.
    const isBuiltIn = /^([^.]*|.*\.k8s\.io\/.*)$/.test(apiVersion);
    return isBuiltIn && ORDER.includes(kind) ? ORDER.indexOf(kind) : ORDER.length;
  };
  return objects.toSorted((a, b) => rank(a) - rank(b));
}

/** A rendered document without the fields that the cluster rewrites. We would otherwise set them back on every pass. */
export function toManifest(document: unknown): Manifest {
  const names = [["apiVersion"], ["kind"], ["metadata", "name"]].map((path) => valueAt(document, path));
  if (!isRecord(document) || !names.every((name) => typeof name === "string" && name)) {
    throw new InvalidInputError("an object has no apiVersion, kind or metadata.name");
  }
  const { status: _status, ...object } = document;
  const { name, namespace, labels, annotations, finalizers } = object.metadata as Manifest["metadata"];
  if (object.kind === "ClusterRole" && object.aggregationRule) delete object.rules;
  if (isSecret(object) && isRecord(object.stringData)) {
    const values = Object.entries(object.stringData).map(([key, value]) => [key, String(value ?? "")]);
    object.data = { ...(object.data as StringMap), ...secretData(Object.fromEntries(values)) };
    delete object.stringData;
  }
  return { ...object, metadata: { name, namespace, labels, annotations, finalizers } } as Manifest;
}

export function isSecret({ apiVersion, kind }: { apiVersion?: unknown; kind?: unknown }): boolean {
  return apiVersion === "v1" && kind === "Secret";
}
