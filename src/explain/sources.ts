// Which collections bear on each kind of subject. Without a namespace, they cover all.
import { AppWrappers } from "../api/appwrapper.js";
import { Leases } from "../api/coordination.js";
import { KfDefs, OssmResourceTrackers } from "../api/kfdef.js";
import { InferenceServices } from "../api/kserve.js";
import { Accounts } from "../api/nim.js";
import { NumaResourcesOperators } from "../api/numa.js";
import { Pods } from "../api/pod.js";
import { QueueReports } from "../api/queue-report.js";
import { NodeResourceTopologies } from "../api/topology.js";
import type { Source } from "../kube/collections.js";
import type { Kind } from "../kube/kind.js";
import { clusterSources, rayJobSources } from "../ray/client.js";
import type { Sources } from "./snapshot.js";

export function sourceOf(kind: Kind, namespace?: string): Source {
  return { kinds: [kind], options: { namespace } };
}

export function operatorSources(operatorNamespace: string): Sources {
  return { leases: sourceOf(Leases, operatorNamespace) };
}

export function numaSources(): Sources {
  return { numaOperators: sourceOf(NumaResourcesOperators), topologies: sourceOf(NodeResourceTopologies) };
}

export function workloadSources(namespace: string | undefined): Sources {
  // The Ray collections are optional here, since a cluster without KubeRay can have other workloads.
  const ray = Object.entries({ ...clusterSources({ namespace }), ...rayJobSources({ namespace }) });
  return {
    ...Object.fromEntries(ray.map(([name, source]) => [name, { ...source, required: false }])),
    pods: sourceOf(Pods, namespace),
    queueReports: sourceOf(QueueReports, namespace),
    topologies: sourceOf(NodeResourceTopologies),
  };
}

export function accountSources(namespace: string | undefined): Sources {
  return { accounts: sourceOf(Accounts, namespace) };
}

export function modelSources(namespace: string): Sources {
  return {
    models: sourceOf(InferenceServices, namespace),
    wrappers: sourceOf(AppWrappers, namespace),
    pods: sourceOf(Pods, namespace),
  };
}

export function meshSources(namespace: string | undefined): Sources {
  return { kfDefs: sourceOf(KfDefs, namespace), trackers: sourceOf(OssmResourceTrackers) };
}
