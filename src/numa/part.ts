import { ConfigMaps, Nodes } from "../api/core.js";
import { CustomResourceDefinitions } from "../api/crd.js";
import { KubeletConfigs, MachineConfigPools, MachineConfigs } from "../api/machine-config.js";
import { NumaResourcesOperators, NumaResourcesSchedulers } from "../api/numa.js";
import { ClusterVersions, Infrastructures, SecurityContextConstraints } from "../api/openshift.js";
import { Pods } from "../api/pod.js";
import { allow, READ } from "../api/rbac.js";
import { NodeResourceTopologies } from "../api/topology.js";
import { DaemonSets, Deployments } from "../api/workloads.js";
import { resourceName } from "../kube/kind.js";
import { type Controller, type Part, view } from "../runtime/index.js";
import { poolsController } from "./controllers/pools/controller.js";
import { kubeletPolicyController } from "./controllers/pools/kubelet-policy.js";
import { BUILT_IN_POLICY } from "./controllers/pools/objects.js";
import { schedulerController } from "./controllers/scheduler/controller.js";
import { numaCrds } from "./crds.js";
import { exporterAccount, exporterScc, schedulerAccount } from "./rbac.js";
import { type NumaSettings, numaSettings } from "./settings.js";

export const part: Part<NumaSettings> = {
  name: "numa",
  settings: numaSettings,
  install: ({ namespace, settings }) => ({
    crds: numaCrds(),
    rules: [
      ...[NumaResourcesOperators, NumaResourcesSchedulers].flatMap((kind) => [
        allow(READ, kind),
        allow(["patch"], kind, { subresource: "status" }),
        allow(["update"], kind, { subresource: "finalizers" }),
      ]),
      // ConfigMaps for HyperShift's kubelet settings, whose namespace other clusters do not have.
      ...[Nodes, ConfigMaps, MachineConfigPools, KubeletConfigs, ClusterVersions, Infrastructures].map((kind) =>
        allow(["list", "watch"], kind),
      ),
      allow(settings().removeOldMachineConfigs ? ["list", "watch", "delete"] : ["list", "watch"], MachineConfigs),
      allow(["list", "watch"], NodeResourceTopologies),
      allow(["get", "create", "patch"], CustomResourceDefinitions, { names: [resourceName(NodeResourceTopologies)] }),
      allow(["get"], SecurityContextConstraints, { names: [BUILT_IN_POLICY.scc] }),
      // The right to get nodes/proxy is a wide one. OpenShift does not need it, since there the policy comes from
      // KubeletConfigs.
      ...(settings().askKubelet && !settings().installScc ? [allow(["get"], Nodes, { subresource: "proxy" })] : []),
    ],
    ownNamespaceRules: [
      ...[DaemonSets, Deployments, ConfigMaps].map((kind) => allow([...READ, "create", "update", "delete"], kind)),
      allow(["list", "watch", "patch"], Pods),
    ],
    objects: [
      ...exporterAccount(namespace),
      ...schedulerAccount(namespace),
      ...(settings().installScc ? [exporterScc(namespace)] : []),
    ],
  }),
  controllers(environment): Controller[] {
    const configMaps = view(ConfigMaps, { namespace: environment.namespace });
    return [
      poolsController(environment, configMaps),
      kubeletPolicyController(environment.namespace),
      schedulerController(environment, configMaps),
    ];
  },
};
