import { AppWrappers } from "../api/appwrapper.js";
import { ClusterMachines, MachineDeployments } from "../api/cluster-api.js";
import { ConfigMaps, Namespaces, Nodes, Secrets } from "../api/core.js";
import { crdFor } from "../api/crd-schema.js";
import { KueueV1beta2 } from "../api/kueue.js";
import { MachineSets, Machines } from "../api/machine-api.js";
import { MachineGrants } from "../api/machine-grant.js";
import { machineGrantSchema } from "../api/machine-grant-schema.js";
import { ClusterVersions } from "../api/openshift.js";
import { Pods } from "../api/pod.js";
import { allow, MANAGE, READ } from "../api/rbac.js";
import { Deployments } from "../api/workloads.js";
import type { Controller, Part } from "../runtime/index.js";
import { Backends } from "./backends/registry.js";
import { brokerControllers } from "./brokers.js";
import { driverController } from "./driver.js";
import { CONFIG_NAME, SECRET_NAME } from "./instascale.js";
import { meterController } from "./meter.js";
import { type CapacitySettings, capacitySettings } from "./settings.js";

const { Workloads, AdmissionChecks, ResourceFlavors } = KueueV1beta2;

export const part: Part<CapacitySettings> = {
  name: "capacity",
  settings: capacitySettings,
  install: () => ({
    crds: [
      crdFor(MachineGrants, {
        schema: machineGrantSchema,
        columns: [
          { name: "Namespace", type: "string", jsonPath: ".spec.owner.namespace" },
          { name: "Owner", type: "string", jsonPath: ".spec.owner.name" },
          { name: "Phase", type: "string", jsonPath: ".status.phase" },
          { name: "Message", type: "string", jsonPath: ".status.message" },
          { name: "Age", type: "date", jsonPath: ".metadata.creationTimestamp" },
        ],
      }),
    ],
    rules: [
      allow([...MANAGE, "update"], MachineGrants),
      ...[MachineGrants, Workloads, AdmissionChecks].map((kind) => allow(["patch"], kind, { subresource: "status" })),
      ...[AppWrappers, Workloads, Nodes].map((kind) => allow([...READ, "patch"], kind)),
      ...[AdmissionChecks, ResourceFlavors, Deployments, Namespaces].map((kind) => allow(["list", "watch"], kind)),
      ...[MachineSets, MachineDeployments].map((kind) => allow(MANAGE, kind)),
      ...[Machines, ClusterMachines].map((kind) => allow([...READ, "patch", "delete"], kind)),
      allow(["list"], Pods),
      allow(["get"], ClusterVersions, { names: ["version"] }),
      allow(["list", "watch"], ConfigMaps, { names: [CONFIG_NAME] }),
      allow(["list", "watch"], Secrets, { names: [SECRET_NAME] }),
    ],
    userRules: [allow(READ, Workloads)],
  }),
  controllers(environment): Controller[] {
    const { settings } = environment;
    const backends = new Backends(environment);
    return [...brokerControllers(settings, backends), driverController(settings, backends), meterController()];
  },
};
