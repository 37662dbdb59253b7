import { ClusterMachines, MachineDeployments } from "../api/cluster-api.js";
import { Namespaces, Nodes } from "../api/core.js";
import { MACHINE_API_NAMESPACE, MachineSets, Machines } from "../api/machine-api.js";
import { OWNER_LABEL, POOL_LABEL } from "../api/machine-grant.js";
import { asPredecessor } from "../api/predecessors.js";
import { Deployments } from "../api/workloads.js";
import { isConditionTrue } from "../kube/conditions.js";
import { amountsOf, extendedResources, withoutZeros } from "../placement/amounts.js";
import { index, view } from "../runtime/index.js";
import { clusterApi, machineApi } from "./backends/dialects.js";

export const NodeView = view(Nodes, {
  pageSize: 200,
  keep: ({ metadata, spec, status }) => ({
    metadata: { labels: metadata.labels },
    taints: spec?.taints ?? [],
    ready: isConditionTrue(status?.conditions, "Ready"),
    resources: extendedResources(withoutZeros(amountsOf(status?.allocatable))),
  }),
});
export const nodesByPool = index(NodeView, ({ metadata }) => [metadata.labels?.[POOL_LABEL]]);
export const grantedNodes = index(NodeView, ({ metadata }) => [metadata.labels?.[OWNER_LABEL] && "granted"]);

export const NamespaceView = view(Namespaces, { metadataOnly: true, keep: () => ({}) });

export const MachineSetView = view(MachineSets, { namespace: MACHINE_API_NAMESPACE });
export const MachineDeploymentView = view(MachineDeployments, {});

// These only wake the driver, which reads Machines live.
export const MachineView = view(Machines, {
  namespace: MACHINE_API_NAMESPACE,
  keep: (machine) => ({ set: machineApi.setOf(machine), ...machineApi.progressOf(machine) }),
});
export const ClusterMachineView = view(ClusterMachines, {
  keep: (machine) => ({ set: clusterApi.setOf(machine), ...clusterApi.progressOf(machine) }),
});

export const Predecessors = view(Deployments, { pageSize: 100, keep: asPredecessor });
