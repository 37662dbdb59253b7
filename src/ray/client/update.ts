// What may change in a cluster that exists, and what a change leaves as it was.
import { podTemplatesOf, type RayCluster, RayClusters } from "../../api/ray.js";
import type { KubeObject } from "../../kube/objects.js";
import { InvalidInputError } from "../../support/errors.js";
import { sameJson } from "../../support/json.js";
import { hasTemplates } from "../conventions.js";
import { companionsOf, wrappedObjects } from "../wrapped.js";
import { DEFAULT_RAY_VERSION } from "./cluster-spec.js";
import { commandFor } from "./errors.js";
import { placedSpec } from "./manifests.js";
import type { LiveAndWrapper, Ref } from "./observe.js";
import { overlay, readOptions } from "./options.js";
import { CLUSTER_SIZES } from "./shape.js";
import { optionsOf } from "./stored-options.js";
import type { RayClusterOptions } from "./types.js";

const SIZE_CHANGE = /^(worker_groups\.[^.]+\.)?(num|min|max)_workers:/;

/** The cluster as its owner wrote it, without the pins that a queue adds, at the size that it has now. */
export function declaredIn({ live, wrapper }: LiveAndWrapper<RayCluster>, name: string): RayCluster | undefined {
  const cluster = wrapper ? wrappedObjects(wrapper, RayClusters).find((it) => it.metadata.name === name) : live;
  if (!cluster || !hasTemplates(cluster)) return undefined;
  const workerGroupSpecs = cluster.spec.workerGroupSpecs?.map((group) => {
    const { replicas, minReplicas, maxReplicas } =
      live?.spec.workerGroupSpecs?.find((it) => it.groupName === group.groupName) ?? group;
    return { ...group, replicas, minReplicas, maxReplicas };
  });
  return { ...cluster, spec: { ...cluster.spec, workerGroupSpecs } };
}

/** The cluster's present options, with `changes` laid over them. */
export function keptOptions(cluster: RayCluster, holder: KubeObject, changes: RayClusterOptions): RayClusterOptions {
  const { name } = changes;
  const { image = "", ...present } = readOptions(optionsOf(cluster, holder), `the options of "${name}"`);
  // The default image follows the need for GPUs.
  const isDefault = image.replace(/-gpu$/, "") === `rayproject/ray:${DEFAULT_RAY_VERSION}`;
  const kept = { ...present, name, image: isDefault ? undefined : image };
  const startParams = ({ headGroupSpec, workerGroupSpecs = [] }: RayCluster["spec"]): unknown[] =>
    [headGroupSpec, ...workerGroupSpecs].map(({ rayStartParams }) => rayStartParams);
  const mapping = {
    extendedResourceMapping: changes.extendedResourceMapping,
    overwriteDefaultResourceMapping: changes.overwriteDefaultResourceMapping,
  };
  if (!sameJson(startParams(placedSpec({ ...kept, ...mapping }, CLUSTER_SIZES, {})), startParams(cluster.spec))) {
    throw new InvalidInputError(`"${name}" has start parameters that its options do not show, and that would be lost`, {
      hint: "Give all of its options with --file.",
    });
  }
  return { ...overlay(kept, changes), name };
}

/** Refuses a wrapper that holds other objects, which an apply would replace with one RayCluster. */
export function refuseForeignWrapper({ wrapper }: LiveAndWrapper, { name, namespace }: Ref): void {
  if (!wrapper || (wrapper.metadata.name === name && companionsOf(wrapper, RayClusters, name).length === 0)) return;
  throw new InvalidInputError(`"${name}" is part of AppWrapper "${wrapper.metadata.name}", which was written by hand`, {
    hint: `Change that instead: kubectl edit appwrapper ${wrapper.metadata.name} -n ${namespace}`,
  });
}

/** A wrapper that has started cannot change, but the cluster in it can be scaled. */
export function refuseUnlessScaling(changes: readonly string[], ref: Ref): void {
  const others = changes.filter((change) => !SIZE_CHANGE.test(change));
  if (others.length === 0) return;
  throw new InvalidInputError(
    `the AppWrapper of "${ref.name}" has started, so only its number of workers can change, and not ${others.join("; ")}`,
    {
      hint: `Nothing was changed. Take it down, and ask for it again: ${commandFor("ray down", ref)}`,
    },
  );
}

/**
 * Refuses a change of `auth`, because the running head would keep its old protection while the spec promised the new.
 */
export function refuseAuthChange(live: RayCluster, options: RayClusterOptions, ref: Ref): void {
  const [was, is] = [optionsOf(live, live).auth, options.auth ?? "token"];
  if (was === is) return;
  throw new InvalidInputError(`auth: "${ref.name}" was started with ${was}, and cannot change to ${is}`, {
    hint: `Give --auth ${was}, or take it down and ask for it again: ${commandFor("ray down", ref)}`,
  });
}

/** Whether running pods still have an old template. KubeRay replaces no pod when its template changes. */
export function leavesOldPods(live: RayCluster | undefined, stored: RayCluster): boolean {
  if (!live || live.spec.suspend) return false;
  const pods = ({ spec }: RayCluster): unknown => [podTemplatesOf(spec), spec.enableInTreeAutoscaling];
  return !sameJson(pods(live), pods(stored));
}
