// OpenShift's MachineSets.
import { OS_LABEL, REGION_LABEL } from "../../../api/core.js";
import { MACHINE_API_NAMESPACE, type MachineSet, MachineSets, Machines } from "../../../api/machine-api.js";
import { claimNameOf } from "../../../api/machine-claim.js";
import { allow, MANAGE, READ } from "../../../api/rbac.js";
import { type CacheReader, index, view, watch } from "../../../runtime/index.js";
import { ifReadable } from "../../malformed.js";
import { claimsBySet } from "../../views.js";
import type { Backend, BackendDefinition, Source } from "../backend.js";
import { setResizer } from "../sets/resizer.js";
import { describeSet, leftoverIn } from "../sets/sources.js";
import { dialect } from "./dialect.js";
import { providerFacts } from "./providers.js";

const backend = { type: "MachineAPI" };
const MAX_PODS = 250;

const SetView = view(MachineSets, { namespace: MACHINE_API_NAMESPACE });
const MachineView = view(Machines, {
  namespace: MACHINE_API_NAMESPACE,
  // An orphaned Machine has lost its owner reference, so its set is then read from its label.
  keep: (machine) => ({
    set: dialect.setOf(machine) ?? machine.metadata.labels?.[dialect.memberLabel],
    claim: claimNameOf(machine.metadata.labels),
    ...dialect.progressOf(machine),
  }),
});
const machinesBySet = index(MachineView, ({ set }) => [set]);

export const machineApi: BackendDefinition = {
  name: "machine-api",
  types: [backend.type],
  rules: [allow(MANAGE, MachineSets), allow([...READ, "patch", "delete"], Machines)],
  sourceViews: [SetView, MachineView],
  claimTriggers: [
    watch(SetView, ({ metadata }, cache) => cache.lookup(claimsBySet, metadata.name)),
    watch(MachineView, ({ set = "" }, cache) => cache.lookup(claimsBySet, set)),
  ],
  instanceView: MachineView,
  create: (): Backend => ({
    sources: async ({ cache, events }) =>
      cache.serves(SetView)
        ? cache.list(SetView).flatMap((set) => ifReadable(set, { events }, () => [sourceOf(set, cache) ?? []].flat()))
        : undefined,
    resize: setResizer(dialect),
    leftovers: async (owner, _labels, { cache }) =>
      cache.list(SetView).flatMap((set) => {
        const leftover = leftoverIn(dialect, set, owner);
        return leftover ? { ...leftover, backend } : [];
      }),
  }),
};

export function sourceOf(set: MachineSet, cache?: CacheReader): Source | undefined {
  const common = describeSet(dialect, set);
  if (!common) return undefined;
  const { metadata, spec = {} } = set.spec.template;
  const { region, zone, spot, size } = providerFacts(spec.providerSpec?.value ?? {});
  const role = metadata?.labels?.["machine.openshift.io/cluster-api-machine-role"];
  return {
    ...common,
    backend,
    zone,
    market: spot ? "spot" : "on-demand",
    size: {
      ...common.size,
      cpu: common.size.cpu ?? size.cpu,
      memory: common.size.memory ?? size.memory,
      disk: common.size.disk ?? size.disk,
      gpus: common.size.gpus ?? size.gpus,
      pods: common.size.pods ?? MAX_PODS,
    },
    labels: {
      "node-role.kubernetes.io/worker": "",
      ...(role === "infra" && { "node-role.kubernetes.io/infra": "" }),
      ...(metadata?.labels?.["machine.openshift.io/os-id"] === "Windows" && { [OS_LABEL]: "windows" }),
      ...(region && { [REGION_LABEL]: region }),
      ...(spot && { "machine.openshift.io/interruptible-instance": "" }),
      ...common.labels,
      ...spec.metadata?.labels,
    },
    taints: [...common.taints, ...(spec.taints ?? [])],
    nodes: cache?.lookup(machinesBySet, set.metadata.name).flatMap(({ node }) => node ?? []) ?? [],
  };
}
