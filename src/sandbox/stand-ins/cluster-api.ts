import {
  type ClusterMachine,
  ClusterMachines,
  type MachineDeployment,
  MachineDeployments,
} from "../../api/cluster-api.js";
import { Namespaces, Nodes } from "../../api/core.js";
import type { KubeClient } from "../../kube/client.js";
import { controllerReference, isDeleting, type Stored } from "../../kube/objects.js";
import { matchesSelector } from "../../kube/selector.js";
import { type Controller, defineController, type ObjectContext, TerminalError } from "../../runtime/index.js";
import { valueAt } from "../../support/json.js";
import { looseCrd } from "../crds.js";
import type { Kubelets } from "./kubelets.js";
import { INSTANCE_TYPES, type InstanceSize } from "./machine-sets.js";
import type { StandIn, StandInEnvironment } from "./stand-in.js";

export const CLUSTER_API_NAMESPACE = "sandbox-machines";
const CLUSTER = "sandbox";
const DEPLOYMENT_NAME = "cluster.x-k8s.io/deployment-name";

/**
 * Stands in for Cluster API and its provider, without the MachineSet in between. Like the real one, it passes no label
 * to a Node and never calls a Machine failed. Only `--platform kubernetes` starts with MachineDeployments.
 */
export class ClusterApi implements StandIn {
  readonly crds = [looseCrd(ClusterMachines), looseCrd(MachineDeployments, { scale: true })];
  /** By the name of the infrastructure template, which is the instance type. */
  readonly #sizes = new Map(Object.entries(INSTANCE_TYPES));
  readonly #soldOut = new Set<string>();
  readonly #environment: StandInEnvironment;
  readonly #kubelets: Kubelets;

  constructor(environment: StandInEnvironment, kubelets: Kubelets) {
    this.#environment = environment;
    this.#kubelets = kubelets;
  }

  /** Machines of this type stay in `Provisioning` while it is sold out. */
  setSoldOut(type: string, soldOut: boolean): void {
    if (soldOut) this.#soldOut.add(type);
    else this.#soldOut.delete(type);
    this.#environment.resync();
  }

  reset(): void {
    this.#soldOut.clear();
  }

  /** Adds a deployment at zero replicas, offered to Slipway. `management` is the cluster that holds it. */
  async addDeployment(
    name: string,
    type: string,
    size: InstanceSize,
    management: KubeClient = this.#environment.plane.admin,
  ): Promise<Stored<MachineDeployment>> {
    this.#sizes.set(type, size);
    await management.apply(Namespaces, { metadata: { name: CLUSTER_API_NAMESPACE } });
    const matchLabels = { "cluster.x-k8s.io/cluster-name": CLUSTER, [DEPLOYMENT_NAME]: name };
    const annotations = {
      "capacity.cluster-autoscaler.kubernetes.io/cpu": String(size.cpu),
      "capacity.cluster-autoscaler.kubernetes.io/memory": `${size.memoryMb}Mi`,
      "capacity.cluster-autoscaler.kubernetes.io/gpu-count": String(size.gpus),
    };
    const spec = {
      clusterName: CLUSTER,
      bootstrap: { dataSecretName: "worker-user-data" },
      infrastructureRef: { apiGroup: "infrastructure.cluster.x-k8s.io", kind: "AWSMachineTemplate", name: type },
    };
    return management.create(MachineDeployments, {
      metadata: { name, namespace: CLUSTER_API_NAMESPACE, labels: { "slipway.dev/instance-type": type }, annotations },
      spec: {
        clusterName: CLUSTER,
        replicas: 0,
        selector: { matchLabels },
        template: { metadata: { labels: matchLabels }, spec },
      },
    });
  }

  async start(): Promise<void> {
    if (this.#environment.platform !== "kubernetes") return;
    for (const type of ["m5.xlarge", "g4dn.xlarge", "p4d.24xlarge"]) {
      await this.addDeployment(`sandbox-${type.replace(".", "-")}`, type, INSTANCE_TYPES[type] as InstanceSize);
    }
  }

  /** They may run against another control plane. Nodes join the sandbox all the same. */
  controllers(): Controller[] {
    const { admin } = this.#environment.plane;
    if (this.#environment.without.includes("cluster-api")) return [];
    return [
      defineController(MachineDeployments, { name: "machine-deployments", owns: [ClusterMachines], reconcile: scale }),
      defineController(ClusterMachines, {
        name: "cluster-machines",
        reconcile: (machine, context) => this.#provision(machine, context),
        finalizer: {
          name: "machine.cluster.x-k8s.io",
          cleanup: async ({ metadata }) => void (await admin.delete(Nodes, { name: metadata.name })),
        },
      }),
    ];
  }

  async #provision(machine: Stored<ClusterMachine>, { report }: ObjectContext<ClusterMachine>): Promise<void> {
    if (machine.status?.nodeRef) return;
    const { name } = machine.metadata;
    const type = String(valueAt(machine, ["spec", "infrastructureRef", "name"]));
    const size = this.#sizes.get(type);
    if (!size || this.#soldOut.has(type)) {
      const message = `InsufficientInstanceCapacity: no ${type} capacity`;
      return report({
        phase: "Provisioning",
        conditions: [{ type: "InfrastructureReady", status: "False", reason: "NotReady", message }],
      });
    }
    if (!(await this.#environment.plane.admin.find(Nodes, { name }))) {
      await this.#kubelets.addNode({ ...size, name, labels: { "node.kubernetes.io/instance-type": type } });
    }
    return report({
      phase: "Running",
      nodeRef: { name },
      conditions: [{ type: "InfrastructureReady", status: "True", reason: "Ready" }],
    });
  }
}

async function scale(
  deployment: Stored<MachineDeployment>,
  { cache, client }: ObjectContext<MachineDeployment>,
): Promise<void> {
  const { replicas = 1, selector, template } = deployment.spec;
  const { name, namespace } = deployment.metadata;
  if (!matchesSelector(selector, template.metadata?.labels))
    throw new TerminalError("selector must match the template's labels");
  const machines = cache.ownedBy(deployment, ClusterMachines).filter((machine) => !isDeleting(machine));
  for (let count = machines.length; count < replicas; count++) {
    const labels = { ...template.metadata?.labels, [DEPLOYMENT_NAME]: name };
    const metadata = {
      name: "",
      generateName: `${name}-`,
      namespace,
      labels,
      ownerReferences: [controllerReference(deployment)],
    };
    await client.create(ClusterMachines, { metadata, spec: template.spec });
  }
  const rank = ({ metadata, status }: ClusterMachine): number =>
    "cluster.x-k8s.io/delete-machine" in (metadata.annotations ?? {}) ? 0 : status?.nodeRef ? 2 : 1;
  const victims = machines.sort((a, b) => rank(a) - rank(b) || a.metadata.name.localeCompare(b.metadata.name));
  for (const victim of victims.slice(0, Math.max(0, machines.length - replicas)))
    await client.delete(ClusterMachines, victim);
}
