import { AppWrappers } from "../api/appwrapper.js";
import { ConfigMaps, Namespaces, Nodes } from "../api/core.js";
import { KueueV1beta2 } from "../api/kueue.js";
import { MachineCatalogs, MachineReports } from "../api/machine-catalog.js";
import { MachineClaims } from "../api/machine-claim.js";
import { MachineGrants } from "../api/machine-grant.js";
import { MachineUsages } from "../api/machine-usage.js";
import { QueueReports } from "../api/queue-report.js";
import { LimitRanges } from "../api/quota.js";
import { allow, ClusterRoleBindings, ClusterRoles, MANAGE, READ } from "../api/rbac.js";
import { DaemonSets } from "../api/workloads.js";
import { manifest } from "../kube/kind.js";
import type { Manifest } from "../kube/objects.js";
import { WATCHED_KINDS } from "../placement/item-state.js";
import type { Controller, Part, PartEnvironment } from "../runtime/index.js";
import { Backends } from "./backends/backends.js";
import { BACKENDS, capacitySettings } from "./backends/registry.js";
import { allocatorControllers } from "./controllers/allocator.js";
import { claimController } from "./controllers/claims.js";
import { GpuActivity } from "./controllers/gpu-activity.js";
import { metricsController } from "./controllers/metrics.js";
import { nodeController } from "./controllers/nodes.js";
import { Reports } from "./controllers/reports.js";
import { capacityCrds } from "./crds.js";
import { CONFIG_NAME } from "./instascale.js";
import { GROUP_VIEWS } from "./owners/groups.js";
import { OWNER_KINDS } from "./owners/table.js";
import type { CapacitySettings } from "./settings.js";
import { switchedOn } from "./switches.js";
import { Ledger } from "./usage/ledger.js";

const { Workloads, AdmissionChecks, ResourceFlavors, ClusterQueues } = KueueV1beta2;

export const part: Part<CapacitySettings> = {
  name: "capacity",
  besidePredecessor: true,
  settings: capacitySettings,
  install: ({ settings }) => ({
    crds: capacityCrds(),
    rules: [
      ...[MachineGrants, MachineClaims, MachineUsages, MachineCatalogs, MachineReports].map((kind) =>
        allow([...MANAGE, "update"], kind),
      ),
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
        QueueReports,
        ...WATCHED_KINDS,
        ...GROUP_VIEWS,
      ].map((kind) => allow(["list", "watch"], kind)),
      allow(["list", "watch"], ConfigMaps, { names: [CONFIG_NAME] }),
      ...switchedOn([...BACKENDS, ...OWNER_KINDS], settings()).flatMap(({ rules = [] }) => rules),
    ],
    ownNamespaceRules: switchedOn(BACKENDS, settings()).flatMap(({ ownNamespaceRules = [] }) => ownNamespaceRules),
    userRules: [allow(READ, Workloads), allow(READ, MachineReports), allow(["list"], LimitRanges)],
    viewerRules: [allow(READ, MachineReports)],
    objects: catalogReaders(),
  }),
  controllers: capacityControllers,
};

function capacityControllers(environment: PartEnvironment<CapacitySettings>): Controller[] {
  const { settings } = environment;
  const backends = new Backends(environment);
  const [ledger, gpus] = [new Ledger(), new GpuActivity()];
  const reports = new Reports(ledger);
  return [
    ...allocatorControllers(settings, { backends, gpus, reports }),
    claimController(settings, { backends, ledger }),
    nodeController(),
    reports.controller(),
    gpus.controller(settings),
    metricsController(settings),
  ];
}

/** A RoleBinding cannot grant a cluster-scoped object, so everyone who is logged in may read the catalog. */
function catalogReaders(): Manifest[] {
  const metadata = { name: "slipway-machine-catalog" };
  const apiGroup = "rbac.authorization.k8s.io";
  return [
    manifest(ClusterRoles, { metadata, rules: [allow(READ, MachineCatalogs)] }),
    manifest(ClusterRoleBindings, {
      metadata,
      roleRef: { apiGroup, kind: "ClusterRole", name: metadata.name },
      subjects: [{ apiGroup, kind: "Group", name: "system:authenticated" }],
    }),
  ];
}
