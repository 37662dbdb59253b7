import { Namespaces, type Node, Nodes } from "../../api/core.js";
import type { CustomResourceDefinition } from "../../api/crd.js";
import { MACHINE_API_NAMESPACE, type Machine, type MachineSet, MachineSets, Machines } from "../../api/machine-api.js";
import type { KubeClient } from "../../kube/client.js";
import { type ConditionUpdate, isConditionTrue, mergeConditions } from "../../kube/conditions.js";
import { controllerOf, keyOf, type Stored, type StringMap } from "../../kube/objects.js";
import {
  type Controller,
  defineController,
  type ObjectContext,
  type Result,
  requeueAfter,
  watch,
} from "../../runtime/index.js";
import { getOrCreate } from "../../support/collections.js";
import { containsJson } from "../../support/json.js";
import { looseCrd } from "../crds.js";
import { DRAIN_RETRY_MS, drain } from "./drain.js";
import type { Kubelets } from "./kubelets.js";
import { type InstanceSize, type Launch, PROVIDERS, type Provider, providerOf } from "./machine-providers.js";
import {
  DEFAULT_TYPES,
  INSTANCE_TYPES,
  type MachineSetOptions,
  machineSet,
  machineSetController,
} from "./machine-sets.js";
import { cloudLabels, type KubeletProfile, TYPE_LABEL } from "./node-shape.js";
import type { StandIn, StandInEnvironment } from "./stand-in.js";

export interface CloudBehaviour {
  /**
   * `failed`: a 4xx, so the Machine fails for good. `provisioning`: a 5xx, so it stays there until this is lifted.
   * `late`: the cloud accepts the request and fails afterwards, as Azure and GCP do, so its reason is lost.
   */
  readonly stockOut?: "failed" | "provisioning" | "late";
  /** From a Machine's creation to its Node. `Infinity` holds it. Default 0. */
  readonly bootMs?: number;
  /** New Machines get no phase at all. */
  readonly stalled?: boolean;
  /** The drains of deleted Machines do not end, as behind a disruption budget. */
  readonly blockDrain?: boolean;
  /** Terminated instances do not finish shutting down, so their Machines and Nodes stay. They are not charged. */
  readonly slowShutdown?: boolean;
  /** Of new Nodes. Default `openshift`. */
  readonly profile?: KubeletProfile;
}

type MachineStatus = NonNullable<Machine["status"]>;

const SPOT_LABELS = { "machine.openshift.io/interruptible-instance": "" };
const INSTANCE_EXISTS = "InstanceExists";
const SKIP_DRAIN = "machine.openshift.io/exclude-node-draining";

/** Stands in for OpenShift's Machine API and the cloud behind it. Only `--platform openshift` has it. */
export class MachineCloud implements StandIn {
  readonly crds: CustomResourceDefinition[];
  /** What the cloud sells. Any other type fails. */
  readonly sizes = new Map(Object.entries(INSTANCE_TYPES));
  readonly #behaviours = new Map<string, CloudBehaviour>();
  /** Every instance that was launched, by the uid of its Machine. */
  readonly #instances = new Map<string, { name: string; from: number; to?: number }>();
  readonly #environment: StandInEnvironment;
  readonly #kubelets: Kubelets;

  constructor(environment: StandInEnvironment, kubelets: Kubelets) {
    this.#environment = environment;
    this.#kubelets = kubelets;
    this.crds =
      environment.platform === "openshift" ? [looseCrd(Machines), looseCrd(MachineSets, { scale: true })] : [];
  }

  /**
   * Sets how Machines behave. The first target found wins, in this order: the MachineSet's name, `TYPE/spot`,
   * `TYPE/ZONE`, the zone, the type, `*`.
   */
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
    options?: MachineSetOptions,
  ): Promise<Stored<MachineSet>> {
    if (!size) throw new TypeError(`instance type ${type} needs a size`);
    this.sizes.set(type, size);
    return this.#environment.plane.admin.create(MachineSets, machineSet(name, type, size, options));
  }

  /** How long each instance has run, in the order of their launches. */
  meter(): Array<{ name: string; seconds: number }> {
    return [...this.#instances.values()].map(({ name, from, to = Date.now() }) => ({
      name,
      seconds: (to - from) / 1000,
    }));
  }

  /** The cloud gives notice on a spot Machine's Node, and OpenShift's health check deletes the Machine. */
  async interrupt(name: string): Promise<void> {
    const { admin } = this.#environment.plane;
    const notice = mergeConditions([], [{ type: "Terminating", status: "True", reason: "TerminationRequested" }]);
    await this.#kubelets.setConditions(name, notice);
    await admin.delete(Machines, { name, namespace: MACHINE_API_NAMESPACE });
  }

  /** A Machine's instance vanishes without notice. The Machine fails, and its Node is unreachable. */
  async loseInstance(name: string): Promise<void> {
    await this.#kubelets.setReady(name, "Unknown");
    const ref = { name, namespace: MACHINE_API_NAMESPACE };
    const { admin } = this.#environment.plane;
    this.#stopMeter(await admin.patch(Machines, ref, { status: instanceMissing() }, { subresource: "status" }));
  }

  async start(): Promise<void> {
    if (this.crds.length === 0) return;
    await this.#environment.plane.admin.apply(Namespaces, { metadata: { name: MACHINE_API_NAMESPACE } });
    for (const type of DEFAULT_TYPES) await this.addMachineSet(`sandbox-${type.replace(".", "-")}`, type);
  }

  controllers(): Controller[] {
    const machines = defineController(Machines, {
      name: "machines",
      watches: [watch(Nodes, ({ metadata }) => [{ name: metadata.name, namespace: MACHINE_API_NAMESPACE }])],
      reconcile: (machine, context) => this.#advance(machine, context),
      finalizer: {
        name: "machine.machine.openshift.io",
        cleanup: (machine, context) => this.#retire(machine, context),
      },
    });
    return this.#environment.without.includes("machineset") ? [machines] : [machineSetController, machines];
  }

  #behaviourOf(machine: Machine): CloudBehaviour {
    const { type, zone, spot } = launchOf(machine);
    const targets = [controllerOf(machine)?.name ?? "", spot ? `${type}/spot` : "", `${type}/${zone}`, zone, type, "*"];
    return targets.map((target) => this.#behaviours.get(target)).find(Boolean) ?? {};
  }

  #sizeOf({ type, size }: Launch): InstanceSize | undefined {
    const { cpu, memoryMb, gpus = 0, arch } = { ...this.sizes.get(type), ...size };
    return cpu && memoryMb ? { cpu, memoryMb, gpus, arch } : undefined;
  }

  async #advance(machine: Stored<Machine>, context: ObjectContext<Machine>): Promise<Result> {
    const { cache, client, setStatus } = context;
    const phase = machine.status?.phase;
    if (!phase) return this.#behaviourOf(machine).stalled ? undefined : setStatus({ phase: "Provisioning" });
    if (phase === "Provisioning") return this.#launch(machine, context);
    const node = cache.get(Nodes, machine.metadata.name);
    // A kubelet registers once, so a Running Machine whose Node is deleted stays without one.
    if (!node) return phase === "Provisioned" ? this.#boot(machine, context) : undefined;
    await linkNode(client, machine, node);
    if (phase !== "Provisioned") return;
    const { name, uid } = node.metadata;
    return setStatus({ ...machine.status, phase: "Running", nodeRef: { kind: "Node", name, uid } });
  }

  async #launch(machine: Stored<Machine>, { client, setStatus }: ObjectContext<Machine>): Promise<void> {
    const [provider, launch] = [providerFor(machine), launchOf(machine)];
    const { stockOut } = this.#behaviourOf(machine);
    const created = (status: "True" | "False", reason: string, message: string): MachineStatus["providerStatus"] => ({
      conditions: [{ type: provider.condition, status, reason, message }],
    });
    const refuse = (message: string, final: boolean): Promise<void> =>
      setStatus({
        conditions: mergeConditions(machine.status?.conditions, [
          { type: INSTANCE_EXISTS, status: "False", reason: "InstanceNotCreated" },
        ]),
        providerStatus: created("False", "MachineCreationFailed", message),
        ...(final
          ? { phase: "Failed", errorReason: "InvalidConfiguration", errorMessage: message }
          : { phase: "Provisioning" }),
      });
    if (!this.#sizeOf(launch)) return refuse(`error launching instance: invalid instance type "${launch.type}"`, true);
    if (stockOut && stockOut !== "late") return refuse(provider.refusals[stockOut], stockOut === "failed");

    const providerStatus = created("True", "MachineCreationSucceeded", "Machine successfully created");
    if (stockOut && provider === PROVIDERS.azure) {
      const failed = { ...providerStatus, vmState: "Failed" };
      return setStatus({
        phase: "Failed",
        errorMessage: "vm has unexpected 'Failed' provisioning state",
        providerStatus: failed,
      });
    }
    if (stockOut) return setStatus({ ...instanceMissing(), providerStatus });
    const providerID = provider.providerID(launch, machine.metadata.uid.replaceAll("-", "").slice(0, 17));
    const { from } = getOrCreate(this.#instances, machine.metadata.uid, () => ({
      name: machine.metadata.name,
      from: Date.now(),
    }));
    const market = launch.spot ? { metadata: { labels: SPOT_LABELS } } : {};
    await client.patch(Machines, machine, { ...market, spec: { ...market, providerID } });
    const conditions = mergeConditions([], [{ type: INSTANCE_EXISTS, status: "True", reason: "" }], { now: from });
    return setStatus({ phase: "Provisioned", conditions, providerStatus });
  }

  async #boot(machine: Stored<Machine>, { client }: ObjectContext<Machine>): Promise<Result> {
    const { bootMs = 0, profile } = this.#behaviourOf(machine);
    const { name, creationTimestamp } = machine.metadata;
    const bootsIn = Date.parse(creationTimestamp) + bootMs - Date.now();
    if (bootsIn > 0) return requeueAfter(Math.min(bootsIn, 60_000));
    const launch = launchOf(machine);
    const size = this.#sizeOf(launch);
    if (!size || (await client.find(Nodes, { name }))) return;
    await this.#kubelets.join({
      ...size,
      name,
      profile,
      diskGiB: launch.diskGiB,
      providerID: machine.spec?.providerID,
    });
  }

  /** Drains the Node, terminates the instance, and removes the Node once that has shut down. */
  async #retire(machine: Stored<Machine>, { client, report }: ObjectContext<Machine>): Promise<Result> {
    const { name, annotations = {} } = machine.metadata;
    const { blockDrain, slowShutdown } = this.#behaviourOf(machine);
    const setDrained = (drained: Omit<ConditionUpdate, "type">): Promise<unknown> => {
      const conditions = mergeConditions(machine.status?.conditions, [{ type: "Drained", ...drained }]);
      return client.patch(Machines, machine, { status: { conditions } }, { subresource: "status" });
    };
    await report({ phase: "Deleting" });
    if (!isConditionTrue(machine.status?.conditions, "Drained")) {
      if (!(SKIP_DRAIN in annotations)) {
        if (blockDrain) return requeueAfter(60_000);
        const { done, refusal } = await drain(client, name);
        if (refusal)
          await setDrained({ status: "False", reason: "DrainError", message: `could not drain machine: ${refusal}` });
        if (!done) return requeueAfter(DRAIN_RETRY_MS);
      }
      await setDrained({ status: "True", reason: "" });
    }
    // As on AWS, the charge ends with the call that terminates the instance.
    this.#stopMeter(machine);
    if (slowShutdown) return requeueAfter(60_000);
    await client.delete(Nodes, { name });
  }

  #stopMeter({ metadata }: Stored<Machine>): void {
    const instance = this.#instances.get(metadata.uid);
    if (instance) instance.to ??= Date.now();
  }
}

/**
 * The work of OpenShift's nodelink controller, and at first that of the cloud's. A taint is matched by key and effect,
 * so its value is left alone, and one that is missing comes back. Nothing is ever taken off.
 */
async function linkNode(client: KubeClient, machine: Stored<Machine>, node: Stored<Node>): Promise<void> {
  const { metadata: wanted, taints = [] } = machine.spec ?? {};
  const { type, region, zone } = launchOf(machine);
  const ofCloud: StringMap = node.metadata.labels?.[TYPE_LABEL] ? {} : cloudLabels(type, region, zone);
  const metadata = {
    resourceVersion: node.metadata.resourceVersion,
    labels: { ...ofCloud, ...wanted?.labels },
    annotations: { "machine.openshift.io/machine": keyOf(machine), ...wanted?.annotations },
  };
  const present = node.spec?.taints ?? [];
  const missing = taints.filter((a) => !present.some((b) => a.key === b.key && a.effect === b.effect));
  if (missing.length === 0 && containsJson(node.metadata, metadata)) return;
  await client.patch(Nodes, node, { metadata, spec: { taints: [...present, ...missing] } });
}

function instanceMissing(): MachineStatus {
  const missing = { type: INSTANCE_EXISTS, status: "False", reason: "InstanceMissing" } as const;
  const conditions = mergeConditions([], [{ ...missing, message: "Instance not found on provider" }]);
  return { phase: "Failed", errorMessage: "can't find created instance", conditions };
}

function providerFor({ spec }: Machine): Provider {
  return providerOf(spec?.providerSpec?.value ?? {});
}

function launchOf(machine: Machine): Launch {
  return providerFor(machine).read(machine.spec?.providerSpec?.value ?? {});
}
