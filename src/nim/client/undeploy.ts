import { PersistentVolumeClaims, Secrets } from "../../api/core.js";
import { InferenceServices, type ServingRuntime, ServingRuntimes } from "../../api/kserve.js";
import type { KubeClient } from "../../kube/client.js";
import type { Kind } from "../../kube/kind.js";
import { isDeleting, type KubeObject, keyOf } from "../../kube/objects.js";
import { SlipwayError } from "../../support/errors.js";
import { NIM_RUNTIME_ANNOTATION } from "../serving-runtime.js";
import { cacheName, wasDeployed } from "./plan.js";
import type { NimUndeployOptions } from "./types.js";

export async function undeploy(
  client: KubeClient,
  name: string,
  { keepCache = true }: NimUndeployOptions,
): Promise<string[]> {
  const { namespace } = client;
  const [services, runtimes] = await Promise.all([
    client.list(InferenceServices, { namespace }),
    client.list(ServingRuntimes, { namespace }),
  ]);
  const service = services.find(({ metadata }) => metadata.name === name);
  const runtimeName = service?.spec.predictor.model?.runtime ?? name;
  const runtime = runtimes.find(
    ({ metadata }) => metadata.name === runtimeName && metadata.annotations?.[NIM_RUNTIME_ANNOTATION],
  );
  if (service && !runtime && !wasDeployed(service))
    throw new SlipwayError(`the InferenceService ${keyOf(service)} is not a NIM`);

  const doomed: Array<readonly [Kind, KubeObject]> = service ? [[InferenceServices, service]] : [];
  const isShared = services.some((other) => other !== service && other.spec.predictor.model?.runtime === runtimeName);
  const retired = runtime && wasDeployed(runtime) && !isShared ? runtime : undefined;
  const others = runtimes.filter((other) => other !== retired);
  // An earlier undeploy may have left the cache alone behind.
  const claims = retired ? claimsOf(retired) : [cacheName(name)];
  const dependencies = [
    [Secrets, retired ? secretsOf(retired) : [], others.flatMap(secretsOf)],
    [PersistentVolumeClaims, keepCache ? [] : claims, others.flatMap(claimsOf)],
  ] as const;
  for (const [kind, names, inUse] of dependencies) {
    for (const unused of new Set(names.filter((candidate) => !inUse.includes(candidate)))) {
      const object = await client.find<KubeObject>(kind, { name: unused, namespace });
      if (object && wasDeployed(object) && !isDeleting(object)) doomed.push([kind, object]);
    }
  }
  // The runtime is the record of the rest, so it goes last: a run that is cut short can be repeated.
  if (retired) doomed.push([ServingRuntimes, retired]);
  for (const [kind, object] of doomed) await client.delete(kind, object);
  return doomed.map(([{ kind }, { metadata }]) => `${kind}/${metadata.name}`);
}

function claimsOf({ spec }: ServingRuntime): string[] {
  return (spec.volumes ?? []).flatMap((volume) => volume.persistentVolumeClaim?.claimName ?? []);
}

function secretsOf({ spec }: ServingRuntime): string[] {
  return [
    ...(spec.imagePullSecrets ?? []).map(({ name }) => name),
    ...(spec.volumes ?? []).flatMap((volume) => volume.secret?.secretName ?? []),
    ...spec.containers.flatMap(({ env = [] }) => env).flatMap(({ valueFrom }) => valueFrom?.secretKeyRef?.name ?? []),
  ];
}
