import { AppWrappers } from "../../api/appwrapper.js";
import { PersistentVolumeClaims, Secrets } from "../../api/core.js";
import { InferenceServices, ServingRuntimes } from "../../api/kserve.js";
import type { PodSpec } from "../../api/pod.js";
import { Jobs } from "../../api/workloads.js";
import type { KubeClient } from "../../kube/client.js";
import { ifVisible } from "../../kube/errors.js";
import type { Kind } from "../../kube/kind.js";
import { isDeleting, type KubeObject, keyOf } from "../../kube/objects.js";
import { SlipwayError } from "../../support/errors.js";
import { NIM_RUNTIME_ANNOTATION, PLACEHOLDER } from "../serving-runtime.js";
import { DEPLOYED_LABEL, wasDeployed } from "./plan.js";
import { cacheName } from "./target.js";
import type { NimUndeployOptions } from "./types.js";

export async function undeploy(
  client: KubeClient,
  name: string,
  { keepCache = true }: NimUndeployOptions,
): Promise<string[]> {
  const { namespace } = client;
  const [services, runtimes, wrapper, jobs = []] = await Promise.all([
    client.list(InferenceServices, { namespace }),
    client.list(ServingRuntimes, { namespace }),
    ifVisible(client.get(AppWrappers, { name, namespace })),
    ifVisible(client.list(Jobs, { namespace, labelSelector: DEPLOYED_LABEL })),
  ]);
  const service = services.find(({ metadata }) => metadata.name === name);
  const runtimeName = service?.spec.predictor.model?.runtime ?? name;
  const runtime = runtimes.find(
    ({ metadata }) => metadata.name === runtimeName && metadata.annotations?.[NIM_RUNTIME_ANNOTATION],
  );
  if (service && !runtime && !wasDeployed(service))
    throw new SlipwayError(`the InferenceService ${keyOf(service)} is not a NIM`);

  const toDelete: Array<readonly [Kind, KubeObject]> = [];
  // The wrapper goes first, or the queue could create the service again. Its machines go back with it.
  if (wrapper && wasDeployed(wrapper) && !isDeleting(wrapper)) toDelete.push([AppWrappers, wrapper]);
  if (service) toDelete.push([InferenceServices, service]);
  const isShared = services.some((other) => other !== service && other.spec.predictor.model?.runtime === runtimeName);
  const retired = runtime && wasDeployed(runtime) && !isShared ? runtime : undefined;
  // An earlier undeploy, or `cache`, may have left the claim and copies of the key with no runtime.
  const claims = keepCache ? [] : retired ? claimsOf(retired) : [cacheName(name)];
  const secrets = retired ? secretsOf(retired) : keepCache ? [] : [PLACEHOLDER.keySecret, PLACEHOLDER.pullSecret];
  const downloads = jobs.filter(
    (job) => claims.includes(cacheName(name)) && claimsOf(job.spec.template).includes(cacheName(name)),
  );
  toDelete.push(...downloads.map((job) => [Jobs, job] as const));
  const others = [
    ...runtimes.filter((other) => other !== retired),
    ...jobs.filter((job) => !downloads.includes(job)).map(({ spec }) => spec.template),
  ];
  const dependencies = [
    [Secrets, secrets, others.flatMap(secretsOf)],
    [PersistentVolumeClaims, claims, others.flatMap(claimsOf)],
  ] as const;
  for (const [kind, names, inUse] of dependencies) {
    for (const unused of new Set(names.filter((candidate) => !inUse.includes(candidate)))) {
      const object = await client.find<KubeObject>(kind, { name: unused, namespace });
      if (object && wasDeployed(object) && !isDeleting(object)) toDelete.push([kind, object]);
    }
  }
  // The runtime names the other objects, so it is deleted last. An undeploy that is cut short can then be repeated.
  if (retired) toDelete.push([ServingRuntimes, retired]);
  for (const [kind, object] of toDelete) await client.delete(kind, object, { propagationPolicy: "Background" });
  return toDelete.map(([{ kind }, { metadata }]) => `${kind}/${metadata.name}`);
}

type PodLike = { readonly spec: Pick<PodSpec, "containers" | "volumes" | "imagePullSecrets"> };

function claimsOf({ spec }: PodLike): string[] {
  return (spec.volumes ?? []).flatMap((volume) => volume.persistentVolumeClaim?.claimName ?? []);
}

function secretsOf({ spec }: PodLike): string[] {
  return [
    ...(spec.imagePullSecrets ?? []).map(({ name }) => name),
    ...(spec.volumes ?? []).flatMap((volume) => volume.secret?.secretName ?? []),
    ...spec.containers.flatMap(({ env = [] }) => env).flatMap(({ valueFrom }) => valueFrom?.secretKeyRef?.name ?? []),
  ];
}
