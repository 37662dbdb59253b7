// Sorts a snapshot into workloads in one pass, so that explaining each costs the same however many there are.
import { WRAPPER_LABEL, WRAPPER_LABEL_V1BETA2 } from "../api/appwrapper.js";
import type { Workload } from "../api/kueue.js";
import type { Pod } from "../api/pod.js";
import { headServiceName, RAY_CLUSTER_LABEL, type RayCluster, RayClusters, type RayJob, RayJobs } from "../api/ray.js";
import { isDeleting, type KubeObject, keyOf } from "../kube/objects.js";
import { type Observed, type Wrapper, wrappedObjects } from "../ray/client.js";
import { childNames, hasTemplates } from "../ray/conventions.js";
import { getOrCreate } from "../support/collections.js";
import type { Snapshot } from "./snapshot.js";
import type { Subject } from "./types.js";

/** The objects that stand for one piece of work, from what waits in a queue down to its pods. */
export interface Chain {
  /** The objects by which it can be named. The one that its user knows comes first. */
  readonly subjects: readonly [Subject, ...Subject[]];
  readonly root: KubeObject;
  readonly wrapper: Wrapper | undefined;
  readonly workload: Workload | undefined;
  readonly rayJob: RayJob | undefined;
  readonly cluster: RayCluster | undefined;
  readonly pods: readonly Pod[];
  /** The same objects, in the form that the Ray client's functions take. */
  readonly observed: Observed;
}

type Members = Partial<Pick<Chain, "wrapper" | "workload" | "rayJob" | "cluster">>;

export function chainsOf(snapshot: Snapshot): Chain[] {
  const { wrappers = [], rayJobs = [], clusters = [], workloads = [] } = snapshot;
  const link = linker(snapshot);
  const [jobsOf, clustersOf] = [byOwner(rayJobs), byOwner(clusters)];
  const chains: Chain[] = [];
  const taken = new Set<KubeObject | undefined>();
  const add = (root: KubeObject, subject: Subject, members: Members): void => {
    const cluster = members.cluster ?? clustersOf(members.rayJob?.metadata.uid)[0];
    const chain = link(root, subject, { ...members, cluster });
    for (const member of [chain.rayJob, chain.cluster, chain.workload]) taken.add(member);
    chains.push(chain);
  };

  for (const wrapper of wrappers) {
    const { uid } = wrapper.metadata;
    const before = chains.length;
    for (const declared of wrappedObjects(wrapper, RayJobs)) {
      const rayJob = jobsOf(uid).find((job) => keyOf(job) === keyOf(declared));
      add(wrapper, subjectOf("RayJob", declared), { wrapper, rayJob });
    }
    for (const declared of wrappedObjects(wrapper, RayClusters)) {
      const cluster = clustersOf(uid).find((live) => keyOf(live) === keyOf(declared));
      add(wrapper, subjectOf("RayCluster", declared), { wrapper, cluster });
    }
    if (chains.length === before) add(wrapper, subjectOf("AppWrapper", wrapper), { wrapper });
  }
  for (const rayJob of rayJobs) if (!taken.has(rayJob)) add(rayJob, subjectOf("RayJob", rayJob), { rayJob });
  for (const cluster of clusters) if (!taken.has(cluster)) add(cluster, subjectOf("RayCluster", cluster), { cluster });
  for (const workload of workloads)
    if (!taken.has(workload)) add(workload, subjectOf("Workload", workload), { workload });
  return chains;
}

function linker(snapshot: Snapshot): (root: KubeObject, subject: Subject, members: Members) => Chain {
  const workloadsOf = byOwner(snapshot.workloads);
  const eventsOf = indexBy(snapshot.events, ({ involvedObject }) => [involvedObject.uid]);
  const routesTo = indexBy(snapshot.routes, ({ metadata, spec }) => [`${metadata.namespace}/${spec.to.name}`]);
  const ingressesIn = indexBy(snapshot.ingresses, ({ metadata }) => [metadata.namespace]);
  const podsOf = indexBy(snapshot.pods, ({ metadata: { namespace, labels = {}, ownerReferences = [] } }) => {
    const [cluster, wrapper] = [labels[RAY_CLUSTER_LABEL], labels[WRAPPER_LABEL] ?? labels[WRAPPER_LABEL_V1BETA2]];
    const owners = ownerReferences.map(({ uid }) => uid);
    return [cluster && `ray ${namespace}/${cluster}`, wrapper && `wrapper ${namespace}/${wrapper}`, ...owners];
  });

  return (root, subject, { wrapper, rayJob, cluster, workload = workloadsOf(root.metadata.uid)[0] }) => {
    const podKeys = cluster
      ? [`ray ${keyOf(cluster)}`, rayJob?.metadata.uid]
      : wrapper
        ? [`wrapper ${keyOf(wrapper)}`]
        : (workload?.metadata.ownerReferences ?? []).map(({ uid }) => uid);
    const pods = podKeys.flatMap(podsOf).filter((pod) => !isDeleting(pod));
    const services =
      cluster && hasTemplates(cluster) ? [headServiceName(cluster), childNames(cluster).oauthService] : [];
    const members = { AppWrapper: wrapper, Workload: workload, RayJob: rayJob, RayCluster: cluster };
    const others = Object.entries(members).flatMap(([kind, object]) => (object ? subjectOf(kind, object) : []));
    const observed: Observed = {
      pods,
      wrappers: listOf(wrapper),
      workloads: listOf(workload),
      rayJobs: listOf(rayJob),
      clusters: listOf(cluster),
      events: eventsOf(cluster?.metadata.uid),
      routes: services.flatMap((service) => routesTo(`${subject.namespace}/${service}`)),
      ingresses: ingressesIn(subject.namespace),
      httpRoutes: snapshot.httpRoutes ?? [],
    };
    return { subjects: [subject, ...others], root, wrapper, workload, rayJob, cluster, pods, observed };
  };
}

export function subjectOf(kind: string, { metadata: { name, namespace } }: KubeObject): Subject {
  return { kind, name, namespace };
}

function listOf<T>(item: T | undefined): T[] {
  return item ? [item] : [];
}

type Lookup<T> = (key: string | undefined) => T[];

function byOwner<T extends KubeObject>(objects: readonly T[] | undefined): Lookup<T> {
  return indexBy(objects, ({ metadata }) => metadata.ownerReferences?.map(({ uid }) => uid) ?? []);
}

function indexBy<T>(items: readonly T[] | undefined, keysOf: (item: T) => Array<string | undefined>): Lookup<T> {
  const index = new Map<string | undefined, T[]>();
  for (const item of items ?? []) for (const key of keysOf(item)) if (key) getOrCreate(index, key, () => []).push(item);
  return (key) => index.get(key) ?? [];
}
