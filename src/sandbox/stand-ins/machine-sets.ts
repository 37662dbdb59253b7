// The MachineSet half of the Machine API stand-in.
import { MACHINE_API_NAMESPACE, type Machine, type MachineSet, MachineSets, Machines } from "../../api/machine-api.js";
import { controllerOf, controllerReference, isDeleting } from "../../kube/objects.js";
import { matchesSelector } from "../../kube/selector.js";
import { defineController, TerminalError, watch } from "../../runtime/index.js";
import { INFRASTRUCTURE_NAME } from "./cluster-config.js";
import { type Instance, type InstanceSize, PROVIDERS, type ProviderName } from "./machine-providers.js";

export interface MachineSetOptions extends Partial<Omit<Instance, "type">> {
  /** Default `aws`. */
  readonly provider?: ProviderName;
}

/** The sizes that AWS publishes. */
export const INSTANCE_TYPES: Readonly<Record<string, InstanceSize>> = {
  "m5.large": { cpu: 2, memoryMb: 8192, gpus: 0 },
  "m5.xlarge": { cpu: 4, memoryMb: 16_384, gpus: 0 },
  "m5.4xlarge": { cpu: 16, memoryMb: 65_536, gpus: 0 },
  "g4dn.xlarge": { cpu: 4, memoryMb: 16_384, gpus: 1 },
  "g4dn.12xlarge": { cpu: 48, memoryMb: 196_608, gpus: 4 },
  "p4d.24xlarge": { cpu: 96, memoryMb: 1_179_648, gpus: 8 },
};

/** A new sandbox has a set or a deployment of each. */
export const DEFAULT_TYPES = ["m5.xlarge", "g4dn.xlarge", "p4d.24xlarge"];

const DELETE_ANNOTATIONS = ["machine.openshift.io/delete-machine", "machine.openshift.io/cluster-api-delete-machine"];

/** A set at zero replicas, as OpenShift's installer makes them, with the annotations that its provider adds. */
export function machineSet(
  name: string,
  type: string,
  size: InstanceSize,
  options: MachineSetOptions = {},
): MachineSet {
  const provider = PROVIDERS[options.provider ?? "aws"];
  const { zone = provider.defaultZone, spot = false, diskGiB = 120 } = options;
  const ofCluster = { "machine.openshift.io/cluster-api-cluster": INFRASTRUCTURE_NAME };
  const matchLabels = { ...ofCluster, "machine.openshift.io/cluster-api-machineset": name };
  const value = {
    apiVersion: "machine.openshift.io/v1beta1",
    kind: provider.kind,
    ...provider.write({ type, zone, spot, diskGiB }, size),
    credentialsSecret: { name: "cloud-credentials" },
    userDataSecret: { name: "worker-user-data" },
  };
  const annotations = {
    "machine.openshift.io/vCPU": String(size.cpu),
    "machine.openshift.io/memoryMb": String(size.memoryMb),
    ...(provider !== PROVIDERS.vsphere && {
      "machine.openshift.io/GPU": String(size.gpus),
      "capacity.cluster-autoscaler.kubernetes.io/labels": `kubernetes.io/arch=${size.arch ?? "amd64"}`,
    }),
  };
  const labels = { ...matchLabels, "machine.openshift.io/cluster-api-machine-role": "worker" };
  return {
    metadata: { name, namespace: MACHINE_API_NAMESPACE, labels: ofCluster, annotations },
    spec: {
      replicas: 0,
      selector: { matchLabels },
      template: { metadata: { labels }, spec: { providerSpec: { value } } },
    },
  };
}

export function awsMachineSet(name: string, type: string, size: InstanceSize): MachineSet {
  return machineSet(name, type, size, { provider: "aws" });
}

/** Machines in the order in which a scale-down takes them. Annotated and errored ones rank equally. */
function victimOrder<M extends Machine>(machines: readonly M[], policy: string | undefined): M[] {
  const rank = ({ metadata, status }: M): number => {
    const marked = DELETE_ANNOTATIONS.some((key) => metadata.annotations?.[key]);
    if (marked || status?.errorReason || status?.errorMessage) return 0;
    return status?.nodeRef ? 2 : 1;
  };
  const created = ({ metadata }: M): number => Date.parse(metadata.creationTimestamp ?? "");
  const direction = policy === "Newest" ? -1 : policy === "Oldest" ? 1 : 0;
  return machines.toSorted(
    (a, b) =>
      rank(a) - rank(b) || direction * (created(a) - created(b)) || a.metadata.name.localeCompare(b.metadata.name),
  );
}

export const machineSetController = defineController(MachineSets, {
  name: "machine-sets",
  owns: [Machines],
  watches: [watch(Machines, (machine, cache) => (controllerOf(machine) ? [] : cache.list(MachineSets)))],
  async reconcile(set, { cache, client, setStatus }) {
    const { replicas = 1, selector, template, deletePolicy } = set.spec;
    const { name, namespace, generation } = set.metadata;
    if (!matchesSelector(selector, template.metadata?.labels)) {
      throw new TerminalError("`selector` does not match template `labels`");
    }
    const selected = (machine: Machine): boolean =>
      !isDeleting(machine) && matchesSelector(selector, machine.metadata.labels);
    for (const orphan of cache.list(Machines, namespace).filter((one) => selected(one) && !controllerOf(one))) {
      // The cache may not show yet that this set is what orphaned it.
      const current = await client.find(MachineSets, set);
      if (current?.metadata.uid !== set.metadata.uid || isDeleting(current)) return;
      await client.patch(Machines, orphan, { metadata: { ownerReferences: [controllerReference(set)] } });
    }
    const machines = cache.ownedBy(set, Machines).filter(selected);
    // The Machines' cache may be ahead of the sets', and show those that a deletion of this set has orphaned or removed.
    if (
      machines.length < replicas &&
      (await client.find(MachineSets, set))?.metadata.resourceVersion !== set.metadata.resourceVersion
    )
      return;
    for (let count = machines.length; count < replicas; count++) {
      const ownerReferences = [controllerReference(set)];
      const metadata = { ...template.metadata, name: "", generateName: `${name}-`, namespace, ownerReferences };
      await client.create(Machines, { metadata, spec: template.spec });
    }
    // Like the real controller it chooses from its cache, and so can miss a delete annotation.
    const victims = victimOrder(machines, deletePolicy).slice(0, Math.max(0, machines.length - replicas));
    for (const victim of victims) await client.delete(Machines, victim);
    const matchLabels = template.metadata?.labels;
    const fullyLabeledReplicas = machines.filter(({ metadata }) =>
      matchesSelector({ matchLabels }, metadata.labels),
    ).length;
    const ready = machines.filter(({ status }) => status?.nodeRef).length;
    const counts = { replicas: machines.length, fullyLabeledReplicas, readyReplicas: ready, availableReplicas: ready };
    await setStatus({ ...counts, observedGeneration: generation });
  },
});
