// The exporter's and the scheduler's rights. The install ships them, so that the operator needs no right to grant any.
import { Leases } from "../api/coordination.js";
import { Nodes, ServiceAccounts } from "../api/core.js";
import { SecurityContextConstraints } from "../api/openshift.js";
import { Pods } from "../api/pod.js";
import { allow, ClusterRoleBindings, ClusterRoles, READ, RoleBindings, Roles } from "../api/rbac.js";
import { NodeResourceTopologies } from "../api/topology.js";
import { manifest } from "../kube/kind.js";
import type { Manifest, ObjectRef } from "../kube/objects.js";
import { BUILT_IN_POLICY, EXPORTER_ACCOUNT } from "./controllers/pools/objects.js";
import { SCHEDULER, SCHEDULER_LEASE } from "./controllers/scheduler/objects.js";

export function exporterAccount(namespace: string): Manifest[] {
  const account = { name: EXPORTER_ACCOUNT, namespace };
  const clusterWide = { name: EXPORTER_ACCOUNT };
  // Where owner references are enforced, adding one to a topology that has none counts as deleting it.
  const rules = [
    allow(["get", "list", "create", "update", "delete"], NodeResourceTopologies),
    allow(READ, Nodes),
    allow(READ, Pods),
  ];
  return [
    manifest(ServiceAccounts, { metadata: account }),
    manifest(ClusterRoles, { metadata: clusterWide, rules }),
    binding(clusterWide, EXPORTER_ACCOUNT, account),
    manifest(Roles, { metadata: account, rules: [allow(["update"], Pods, { subresource: "status" })] }),
    binding(account, EXPORTER_ACCOUNT, account),
  ];
}

export function schedulerAccount(namespace: string): Manifest[] {
  const account = { name: SCHEDULER, namespace };
  const name = "topology-aware-scheduler";
  const leading = [allow(["create"], Leases), allow(["get", "update"], Leases, { names: [SCHEDULER_LEASE] })];
  return [
    manifest(ServiceAccounts, { metadata: account }),
    manifest(ClusterRoles, { metadata: { name }, rules: [allow(READ, NodeResourceTopologies)] }),
    binding({ name }, name, account),
    // Bind the cluster's built-in roles, which always match its version of the scheduler.
    ...["kube-scheduler", "volume-scheduler"].map((role) =>
      binding({ name: `${name}-as-${role}` }, `system:${role}`, account),
    ),
    binding({ name, namespace: "kube-system" }, "extension-apiserver-authentication-reader", account),
    manifest(Roles, { metadata: { name: SCHEDULER_LEASE, namespace }, rules: leading }),
    binding({ name: SCHEDULER_LEASE, namespace }, SCHEDULER_LEASE, account),
  ];
}

export function exporterScc(namespace: string): Manifest {
  return manifest(SecurityContextConstraints, {
    metadata: { name: BUILT_IN_POLICY.scc },
    allowHostDirVolumePlugin: true,
    allowHostIPC: false,
    allowHostNetwork: false,
    allowHostPID: false,
    allowHostPorts: false,
    allowPrivilegedContainer: false,
    allowedCapabilities: [],
    defaultAddCapabilities: [],
    requiredDropCapabilities: [],
    priority: 0,
    readOnlyRootFilesystem: false,
    runAsUser: { type: "RunAsAny" },
    fsGroup: { type: "RunAsAny" },
    supplementalGroups: { type: "RunAsAny" },
    seLinuxContext: { type: "MustRunAs", seLinuxOptions: { type: BUILT_IN_POLICY.type, level: "s0" } },
    volumes: ["configMap", "downwardAPI", "emptyDir", "hostPath", "projected", "secret"],
    users: [`system:serviceaccount:${namespace}:${EXPORTER_ACCOUNT}`],
  });
}

function binding(metadata: ObjectRef, role: string, account: ObjectRef): Manifest {
  return manifest(metadata.namespace ? RoleBindings : ClusterRoleBindings, {
    metadata,
    roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: metadata.namespace ? "Role" : "ClusterRole", name: role },
    subjects: [{ kind: "ServiceAccount", ...account }],
  });
}
