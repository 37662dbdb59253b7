// Reads the objects that bear on Ray clusters. All but the clusters themselves may be hidden from the caller.
import { AppWrappers, AppWrappersV1beta2 } from "../../api/appwrapper.js";
import { type CoreEvent, CoreEvents } from "../../api/core.js";
import { type HttpRoute, HttpRoutes } from "../../api/gateway.js";
import { JOB_LABEL } from "../../api/job-log.js";
import { KUEUE_VERSIONS, type Workload } from "../../api/kueue.js";
import { type Ingress, Ingresses } from "../../api/networking.js";
import { type Pod, Pods } from "../../api/pod.js";
import { RAY_CLUSTER_LABEL, type RayCluster, RayClusters, type RayJob, RayJobs } from "../../api/ray.js";
import { type Route, Routes } from "../../api/route.js";
import type { KubeClient } from "../../kube/client.js";
import { followCollections, readCollections, type Sources as SourcesOf } from "../../kube/collections.js";
import type { Kind } from "../../kube/kind.js";
import { type KubeObject, keyOf, type Stored } from "../../kube/objects.js";
import { byName, withLabels } from "../../kube/selector.js";
import { type Wrapper, wrappedObjects } from "../wrapped.js";

/** The objects may include unrelated ones: readers pick theirs by namespace, name and owner. */
export interface Observed {
  readonly clusters?: readonly RayCluster[];
  readonly rayJobs?: readonly RayJob[];
  readonly wrappers?: readonly Wrapper[];
  readonly workloads?: readonly Workload[];
  readonly pods?: readonly Pod[];
  readonly routes?: readonly Route[];
  readonly ingresses?: readonly Ingress[];
  readonly httpRoutes?: readonly HttpRoute[];
  readonly events?: readonly CoreEvent[];
}

export interface Ref {
  readonly name: string;
  readonly namespace: string;
}

/** A cluster or job, and the wrapper that holds it. Either may be absent. */
export interface LiveAndWrapper<T extends KubeObject = KubeObject> {
  readonly live: Stored<T> | undefined;
  readonly wrapper: Stored<Wrapper> | undefined;
}

export type Sources = SourcesOf<Observed>;

function queueSources(namespace: string | undefined): Sources {
  return {
    wrappers: { kinds: [AppWrappers, AppWrappersV1beta2], options: { namespace } },
    workloads: { kinds: KUEUE_VERSIONS.map(({ Workloads }) => Workloads), options: { namespace } },
  };
}

/** What to read for a cluster and the objects that expose it. */
export function accessSources({ name, namespace }: Partial<Ref>): Sources {
  return {
    clusters: { kinds: [RayClusters], options: { namespace, fieldSelector: name && byName(name) }, required: true },
    routes: { kinds: [Routes], options: { namespace }, dispensable: true },
    ingresses: { kinds: [Ingresses], options: { namespace }, dispensable: true },
    httpRoutes: { kinds: [HttpRoutes], options: { namespace }, dispensable: true },
  };
}

/** Without a name, every cluster; without a namespace, everywhere. */
export function clusterSources(ref: Partial<Ref>): Sources {
  const { name, namespace } = ref;
  const labelSelector = name ? withLabels({ [RAY_CLUSTER_LABEL]: name }) : RAY_CLUSTER_LABEL;
  const fieldSelector = "type=Warning,involvedObject.kind=RayCluster";
  return {
    ...accessSources(ref),
    ...queueSources(namespace),
    pods: { kinds: [Pods], options: { namespace, labelSelector } },
    events: { kinds: [CoreEvents], options: { namespace, fieldSelector } },
  };
}

export function rayJobSources({ name, namespace }: Partial<Ref>): Sources {
  return {
    ...queueSources(namespace),
    // Kubernetes gives this label to a Job's pods, and KubeRay names the submitter Job like the RayJob.
    pods: {
      kinds: [Pods],
      options: { namespace, labelSelector: name ? withLabels({ [JOB_LABEL]: name }) : JOB_LABEL },
    },
    rayJobs: { kinds: [RayJobs], options: { namespace, fieldSelector: name && byName(name) }, required: true },
  };
}

/** The keys of the objects of this kind that match a label selector, by their own labels or by their wrapper's. */
export async function selectedKeys(
  client: KubeClient,
  kind: Kind,
  options: { readonly namespace: string | undefined; readonly labelSelector: string },
): Promise<Set<string>> {
  const [own, { wrappers = [] }] = await Promise.all([
    client.list(kind, { ...options, metadataOnly: true }),
    observe(client, { wrappers: { kinds: [AppWrappers, AppWrappersV1beta2], options } }),
  ]);
  return new Set([...own, ...wrappers.flatMap((wrapper) => wrappedObjects(wrapper, kind))].map(keyOf));
}

export const observe = readCollections<Observed>;
export const follow = followCollections<Observed>;

export async function findWithWrapper<T extends KubeObject>(
  client: KubeClient,
  kind: Kind<T>,
  ref: Ref,
): Promise<LiveAndWrapper<T>> {
  const [live, { wrappers }] = await Promise.all([
    client.find(kind, ref),
    observe(client, { wrappers: queueSources(ref.namespace).wrappers }),
  ]);
  return { live, wrapper: wrapperOf(wrappers, kind, ref, live) as Stored<Wrapper> | undefined };
}

/** The wrapper that made `live`, or else the one that will make an object of this name. */
export function wrapperOf(
  wrappers: readonly Wrapper[] | undefined,
  kind: Kind,
  { name, namespace }: Ref,
  live: KubeObject | undefined,
): Wrapper | undefined {
  return wrappers?.find(
    (wrapper) =>
      wrapper.metadata.namespace === namespace &&
      wrappedObjects(wrapper, kind).some(({ metadata }) => metadata.name === name) &&
      (!live || isOwnedBy(live, wrapper)),
  );
}

export function isOwnedBy(object: KubeObject, owner: KubeObject): boolean {
  return object.metadata.ownerReferences?.some(({ uid }) => uid === owner.metadata.uid) ?? false;
}
