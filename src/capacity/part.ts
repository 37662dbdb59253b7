import { AppWrappers } from "../api/appwrapper.js";
import { ConfigMaps, Namespaces, Nodes } from "../api/core.js";
import { crdFor } from "../api/crd-schema.js";
import { KueueV1beta2 } from "../api/kueue.js";
import { MachineClaims } from "../api/machine-claim.js";
import { machineClaimSchema } from "../api/machine-claim-schema.js";
import { MachineGrants } from "../api/machine-grant.js";
import { machineGrantSchema } from "../api/machine-grant-schema.js";
import { allow, MANAGE, READ } from "../api/rbac.js";
import { DaemonSets } from "../api/workloads.js";
import { WATCHED_KINDS } from "../placement/item-state.js";
import type { Controller, Part, PartEnvironment } from "../runtime/index.js";
import { Backends } from "./backends/backends.js";
import { BACKENDS } from "./backends/registry.js";
import { allocatorControllers } from "./controllers/allocator.js";
import { claimController } from "./controllers/claims.js";
import { meterController } from "./controllers/meter.js";
import { nodeController } from "./controllers/nodes.js";
import { CONFIG_NAME } from "./instascale.js";
import { GROUP_VIEWS } from "./owners/groups.js";
import { OWNER_KINDS } from "./owners/table.js";
import { type CapacitySettings, capacitySettings } from "./settings.js";
import { switchedOn } from "./switches.js";

const { Workloads, AdmissionChecks, ResourceFlavors, ClusterQueues } = KueueV1beta2;
const AGE = { name: "Age", type: "date", jsonPath: ".metadata.creationTimestamp" } as const;

export const part: Part<CapacitySettings> = {
  name: "capacity",
  besidePredecessor: true,
  settings: capacitySettings,
  install: ({ settings }) => ({
    crds: [
      crdFor(MachineGrants, {
        schema: machineGrantSchema,
        columns: [
          { name: "Namespace", type: "string", jsonPath: ".spec.owner.namespace" },
          { name: "Owner", type: "string", jsonPath: ".spec.owner.name" },
          { name: "Phase", type: "string", jsonPath: ".status.phase" },
          { name: "Message", type: "string", jsonPath: ".status.message" },
          AGE,
        ],
      }),
      crdFor(MachineClaims, {
        schema: machineClaimSchema,
        columns: [
          { name: "Namespace", type: "string", jsonPath: ".spec.machines[0].holder.owner.namespace" },
          { name: "Holder", type: "string", jsonPath: ".spec.machines[0].holder.owner.name" },
          { name: "Type", type: "string", jsonPath: ".spec.offer.type" },
          { name: "Zone", type: "string", jsonPath: ".spec.offer.zone" },
          { name: "Market", type: "string", jsonPath: ".spec.offer.market" },
          { name: "Set", type: "string", jsonPath: ".spec.set" },
          AGE,
        ],
      }),
    ],
    rules: [
      ...[MachineGrants, MachineClaims].map((kind) => allow([...MANAGE, "update"], kind)),
      ...[MachineGrants, MachineClaims, Workloads, AdmissionChecks].map((kind) =>
        allow(["patch"], kind, { subresource: "status" }),
      ),
      ...[AppWrappers, Workloads, Nodes].map((kind) => allow([...READ, "patch"], kind)),
      ...[
        AdmissionChecks,
        ResourceFlavors,
        ClusterQueues,
        Namespaces,
        DaemonSets,
        ...WATCHED_KINDS,
        ...GROUP_VIEWS,
      ].map((kind) => allow(["list", "watch"], kind)),
      allow(["list", "watch"], ConfigMaps, { names: [CONFIG_NAME] }),
      ...switchedOn([...BACKENDS, ...OWNER_KINDS], settings()).flatMap(({ rules = [] }) => rules),
    ],
    ownNamespaceRules: switchedOn(BACKENDS, settings()).flatMap(({ ownNamespaceRules = [] }) => ownNamespaceRules),
    userRules: [allow(READ, Workloads)],
  }),
  controllers: (environment) => capacityControllers(environment, Date.now),
};

/** `clock` gives the time in epoch milliseconds. */
export function capacityControllers(environment: PartEnvironment<CapacitySettings>, clock: () => number): Controller[] {
  const { settings } = environment;
  const backends = new Backends(environment);
  return [
    ...allocatorControllers(settings, backends, clock),
    claimController(settings, backends, clock),
    nodeController(clock),
    meterController(clock),
  ];
}
