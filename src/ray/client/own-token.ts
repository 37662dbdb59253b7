// Token auth under a KubeRay before 1.5.1, whose API drops `spec.authOptions`. Ray needs only two variables for it.
import { randomBytes } from "node:crypto";
import { Secrets, secretData } from "../../api/core.js";
import type { EnvVar } from "../../api/pod.js";
import { podTemplatesOf, RAY_TOKEN_KEY, type RayClusterSpec } from "../../api/ray.js";
import type { KubeClient } from "../../kube/client.js";
import type { Kind } from "../../kube/kind.js";
import type { KubeObject, Stored } from "../../kube/objects.js";

/** Returns the object as the API server would store it, by a dry run under an unused name. */
export function preview<T extends KubeObject>(client: KubeClient, kind: Kind<T>, object: T): Promise<Stored<T>> {
  const metadata = { ...object.metadata, name: "", generateName: "preview-" };
  return client.create(kind, { ...object, metadata }, { dryRun: true, fieldValidation: "Ignore" });
}

/** The name is random, since the Secret of an earlier cluster of this name may not have been garbage-collected yet. */
export function newTokenSecretName(clusterName: string): string {
  return `${clusterName}-token-${randomBytes(3).toString("hex")}`;
}

/** The spec with those variables in place of `authOptions`. */
export function withOwnToken(original: RayClusterSpec, secretName: string): RayClusterSpec {
  const { authOptions: _, ...spec } = structuredClone(original);
  const variables: EnvVar[] = [
    { name: "RAY_AUTH_MODE", value: "token" },
    { name: "RAY_AUTH_TOKEN", valueFrom: { secretKeyRef: { name: secretName, key: RAY_TOKEN_KEY } } },
  ];
  for (const container of [...podTemplatesOf(spec).map((pod) => pod.spec.containers[0]), spec.autoscalerOptions]) {
    if (container) container.env = [...(container.env ?? []), ...variables];
  }
  return spec;
}

/** Call it after creating `owner`, whose uid the Secret needs. No pod starts until the Secret exists. */
export async function ensureTokenSecret(client: KubeClient, name: string, owner: Stored<KubeObject>): Promise<void> {
  const { apiVersion, kind, metadata } = owner;
  const ref = { name, namespace: metadata.namespace };
  if (await client.find(Secrets, ref)) return;
  await client.create(Secrets, {
    metadata: { ...ref, ownerReferences: [{ apiVersion, kind, name: metadata.name, uid: metadata.uid }] },
    data: secretData({ [RAY_TOKEN_KEY]: randomBytes(32).toString("base64url") }),
  });
}
