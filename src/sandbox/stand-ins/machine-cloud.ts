import { Namespaces, Nodes } from "../../api/core.js";
import type { CustomResourceDefinition } from "../../api/crd.js";
import { MACHINE_API_NAMESPACE, type Machine, type MachineSet, MachineSets, Machines } from "../../api/machine-api.js";
import { hasEnded, Pods } from "../../api/pod.js";
import { ApiError, isNotFound } from "../../kube/errors.js";
import { objectPath } from "../../kube/kind.js";
import { controllerOf, isDeleting, keyOf, type Stored } from "../../kube/objects.js";
import {
  type Controller,
  defineController,
  type ObjectContext,
  type Result,
  requeueAfter,
} from "../../runtime/index.js";
import { looseCrd } from "../crds.js";
import { REGION } from "./cluster-config.js";
import type { Kubelets } from "./kubelets.js";
import { awsMachineSet, INSTANCE_TYPES, type InstanceSize, machineSetController, ZONE } from "./machine-sets.js";
import type { StandIn, StandInEnvironment } from "./stand-in.js";

export interface CloudBehaviour {
  /** `failed`: a 4xx, so the Machine fails for good. `provisioning`: a 500, so it stays there until this is lifted. */
  readonly stockOut?: "failed" | "provisioning";
  /** From a Machine's creation to its Node. `Infinity` holds it. Default 0. */
  readonly bootMs?: number;
  /** New Machines get no phase at all. */
  readonly stalled?: boolean;
  /** Deleted Machines stay in `Deleting`, as behind a disruption budget. */
  readonly blockDrain?: boolean;
}

const DRAIN_RETRY_MS = 250;

/** Stands in for OpenShift's Machine API and the cloud behind it. Only `--platform openshift` has it. */
export class MachineCloud implements StandIn {
  readonly crds: CustomResourceDefinition[];
  /** What the cloud sells. Any other type fails. */
  readonly sizes = new Map(Object.entries(INSTANCE_TYPES));
  readonly #behaviours = new Map<string, CloudBehaviour>();
  readonly #environment: StandInEnvironment;
  readonly #kubelets: Kubelets;

  constructor(environment: StandInEnvironment, kubelets: Kubelets) {
    this.#environment = environment;
    this.#kubelets = kubelets;
    this.crds =
      environment.platform === "openshift" ? [looseCrd(Machines), looseCrd(MachineSets, { scale: true })] : [];
  }

  /** Sets how Machines behave, by MachineSet name, availability zone, instance type or `*`; the first found wins. */
  set(target: string, behaviour: CloudBehaviour): void {
    this.#behaviours.set(target, behaviour);
    this.#environment.resync();
  }

  reset(): void {
    this.#behaviours.clear();
    this.#environment.resync();
  }

  /** Adds a set at zero replicas. With a size, the type may be a new one, which keeps a test apart from others. */
  addMachineSet(
    name: string,
    type: string,
    size: InstanceSize | undefined = this.sizes.get(type),
  ): Promise<Stored<MachineSet>> {
    if (!size) throw new TypeError(`instance type ${type} needs a size`);
    this.sizes.set(type, size);
    return this.#environment.plane.admin.create(MachineSets, awsMachineSet(name, type, size));
  }

  async start(): Promise<void> {
    if (this.crds.length === 0) return;
    await this.#environment.plane.admin.apply(Namespaces, { metadata: { name: MACHINE_API_NAMESPACE } });
    for (const type of ["m5.xlarge", "g4dn.xlarge", "p4d.24xlarge"]) {
      await this.addMachineSet(`sandbox-${type.replace(".", "-")}`, type);
    }
  }

  controllers(): Controller[] {
    const machines = defineController(Machines, {
      name: "machines",
      reconcile: (machine, context) => this.#provision(machine, context),
      finalizer: {
        name: "machine.machine.openshift.io",
        cleanup: (machine, context) => this.#retire(machine, context),
      },
    });
    return this.#environment.without.includes("machineset") ? [machines] : [machineSetController, machines];
  }

  #behaviourOf(machine: Machine): CloudBehaviour {
    const targets = [controllerOf(machine)?.name ?? "", zoneOf(machine), typeOf(machine), "*"];
    return targets.map((target) => this.#behaviours.get(target)).find(Boolean) ?? {};
  }

  async #provision(machine: Stored<Machine>, { client, setStatus }: ObjectContext<Machine>): Promise<Result> {
    const { stockOut, stalled, bootMs = 0 } = this.#behaviourOf(machine);
    const { status, spec, metadata } = machine;
    const type = typeOf(machine);
    const size = this.sizes.get(type);
    const fail = (errorMessage: string): Promise<void> =>
      setStatus({ phase: "Failed", errorReason: "InvalidConfiguration", errorMessage });

    if (!status?.phase) return stalled ? undefined : setStatus({ phase: "Provisioning" });
    if (status.phase === "Provisioning") {
      if (!size) return fail(`error launching instance: invalid value "${type}" for InstanceType`);
      if (stockOut === "failed") return fail("error launching instance: VcpuLimitExceeded: over the vCPU limit");
      if (stockOut === "provisioning") {
        const message = `InsufficientInstanceCapacity: no ${type} capacity in ${zoneOf(machine)}`;
        const conditions = [{ type: "MachineCreation", status: "False", reason: "MachineCreationFailed", message }];
        return setStatus({ ...status, providerStatus: { conditions } });
      }
      const providerID = `aws:///${zoneOf(machine)}/i-${metadata.uid.replaceAll("-", "").slice(0, 17)}`;
      await client.patch(Machines, machine, { spec: { providerID } });
      const conditions = [{ type: "MachineCreation", status: "True", reason: "MachineCreationSucceeded" }];
      return setStatus({ phase: "Provisioned", providerStatus: { conditions } });
    }
    if (status.phase !== "Provisioned" && status.phase !== "Running") return;
    if (!size) return;

    const bootsIn = Date.parse(metadata.creationTimestamp) + bootMs - Date.now();
    if (status.phase === "Provisioned" && bootsIn > 0) return requeueAfter(Math.min(bootsIn, 60_000));
    const { name } = metadata;
    const node = await client.find(Nodes, { name });
    if (status.phase === "Running") {
      // Labels and taints that the Machine gains later reach its Node too. None is ever taken off.
      if (!node) return;
      const present = node.spec?.taints ?? [];
      const added = spec?.taints?.filter((a) => !present.some((b) => a.key === b.key && a.effect === b.effect)) ?? [];
      const patch = { resourceVersion: node.metadata.resourceVersion, labels: spec?.metadata?.labels };
      await client.patch(Nodes, node, { metadata: patch, spec: { taints: [...present, ...added] } });
      return;
    }
    const labels = {
      "node.kubernetes.io/instance-type": type,
      "topology.kubernetes.io/region": REGION,
      "topology.kubernetes.io/zone": zoneOf(machine),
      ...spec?.metadata?.labels,
    };
    const annotations = { ...spec?.metadata?.annotations, "machine.openshift.io/machine": keyOf(machine) };
    const shape = { ...size, name, labels, annotations, taints: spec?.taints, providerID: spec?.providerID };
    const { uid } = (node ?? (await this.#kubelets.addNode(shape))).metadata;
    return setStatus({ ...status, phase: "Running", nodeRef: { kind: "Node", name, uid } });
  }

  /** Cordons, evicts, and only then removes the Node. */
  async #retire(machine: Stored<Machine>, { client, setStatus }: ObjectContext<Machine>): Promise<Result> {
    await setStatus({ ...machine.status, phase: "Deleting" });
    if (this.#behaviourOf(machine).blockDrain) return requeueAfter(60_000);
    const node = await client.find(Nodes, { name: machine.status?.nodeRef?.name ?? machine.metadata.name });
    if (!node) return;
    if (!node.spec?.unschedulable) await client.patch(Nodes, node, { spec: { unschedulable: true } });
    const pods = await client.list(Pods, { fieldSelector: `spec.nodeName=${node.metadata.name}` });
    const remaining = pods.filter((pod) => !hasEnded(pod) && controllerOf(pod)?.kind !== "DaemonSet");
    for (const { metadata } of remaining.filter((pod) => !isDeleting(pod))) {
      const body = { apiVersion: "policy/v1", kind: "Eviction", metadata: { name: metadata.name } };
      await client.request({ method: "POST", path: objectPath(Pods, metadata, "eviction"), body }).catch((error) => {
        const refusedForNow = error instanceof ApiError && (error.status === 429 || error.status === 403);
        if (!refusedForNow && !isNotFound(error)) throw error;
      });
    }
    if (remaining.length > 0) return requeueAfter(DRAIN_RETRY_MS);
    await client.delete(Nodes, node);
  }
}

function typeOf({ spec }: Machine): string {
  const value = spec?.providerSpec?.value ?? {};
  return String(value.instanceType ?? value.vmSize ?? value.machineType ?? value.flavor ?? "");
}

function zoneOf({ spec }: Machine): string {
  const placement = spec?.providerSpec?.value?.placement as { availabilityZone?: string } | undefined;
  return placement?.availabilityZone ?? ZONE;
}
