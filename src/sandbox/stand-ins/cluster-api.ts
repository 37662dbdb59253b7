import { Namespaces, Nodes } from "../../api/core.js";
import type { KubeClient } from "../../kube/client.js";
import { controllerOf, type Stored } from "../../kube/objects.js";
import { type Controller, defineController, type ObjectContext, watch } from "../../runtime/index.js";
import { looseCrd } from "../crds.js";
import { clusterApiCore } from "./cluster-api-core.js";
import {
  type AwsMachine,
  AwsMachines,
  AwsMachineTemplates,
  CLUSTER_NAME_LABEL,
  type CoreDeployment,
  CoreDeployments,
  CoreMachines,
  DEPLOYMENT_NAME_LABEL,
  KubeadmConfigs,
  KubeadmConfigTemplates,
  MachineHealthChecks,
  providerCrd,
  referenceTo,
  UNINITIALIZED,
} from "./cluster-api-kinds.js";
import { REGION } from "./cluster-config.js";
import type { Kubelets } from "./kubelets.js";
import { type Instance, type InstanceSize, PROVIDERS } from "./machine-providers.js";
import { DEFAULT_TYPES, INSTANCE_TYPES } from "./machine-sets.js";
import { GPU } from "./node-agents.js";
import { cloudLabels, WORKER_LABEL } from "./node-shape.js";
import type { StandIn, StandInEnvironment } from "./stand-in.js";

export const CLUSTER_API_NAMESPACE = "sandbox-machines";
export const CLUSTER_NAME = "sandbox";
const USER_DATA = "worker-user-data";

export interface DeploymentOptions extends Partial<Omit<Instance, "type">> {
  /** `secret` names ready-made user data, so there is no bootstrap template to copy. Default `kubeadm`. */
  readonly bootstrap?: "kubeadm" | "secret";
}

/**
 * Stands in for Cluster API's AWS and kubeadm providers and the cloud behind them, and for its core controllers unless
 * they are left out. Only `--platform kubernetes` starts with MachineDeployments.
 */
export class ClusterApi implements StandIn {
  readonly crds = [
    looseCrd(CoreMachines),
    looseCrd(CoreDeployments, { scale: true }),
    looseCrd(MachineHealthChecks),
    ...[AwsMachines, AwsMachineTemplates, KubeadmConfigs, KubeadmConfigTemplates].map(providerCrd),
  ];
  readonly #sizes = new Map(Object.entries(INSTANCE_TYPES));
  readonly #soldOut = new Set<string>();
  readonly #environment: StandInEnvironment;
  readonly #kubelets: Kubelets;

  constructor(environment: StandInEnvironment, kubelets: Kubelets) {
    this.#environment = environment;
    this.#kubelets = kubelets;
  }

  /** Machines of this `TYPE`, `TYPE/ZONE` or `TYPE/spot` stay in `Provisioning` while it is sold out. */
  setSoldOut(target: string, soldOut: boolean): void {
    if (soldOut) this.#soldOut.add(target);
    else this.#soldOut.delete(target);
    this.#environment.resync();
  }

  reset(): void {
    this.#soldOut.clear();
  }

  /**
   * Adds a deployment at zero replicas, offered to Slipway, and its templates under the same name. `management` is the
   * cluster that holds them.
   */
  async addDeployment(
    name: string,
    type: string,
    size: InstanceSize,
    management: KubeClient = this.#environment.plane.admin,
    { zone = PROVIDERS.aws.defaultZone, spot, diskGiB = 120, bootstrap = "kubeadm" }: DeploymentOptions = {},
  ): Promise<Stored<CoreDeployment>> {
    this.#sizes.set(type, size);
    const metadata = { name, namespace: CLUSTER_API_NAMESPACE };
    await management.apply(Namespaces, { metadata: { name: metadata.namespace } });
    const instance = { instanceType: type, rootVolume: { size: diskGiB }, spotMarketOptions: spot ? {} : undefined };
    await management.apply(AwsMachineTemplates, { metadata, spec: { template: { spec: instance } } });
    // The AWS provider reports no GPUs here.
    const capacity = { cpu: String(size.cpu), memory: `${size.memoryMb}Mi` };
    await management.patch(AwsMachineTemplates, metadata, { status: { capacity } }, { subresource: "status" });
    if (bootstrap === "kubeadm") {
      const config = { joinConfiguration: { nodeRegistration: {} } };
      await management.apply(KubeadmConfigTemplates, { metadata, spec: { template: { spec: config } } });
    }

    const hints = { ...capacity, ...(size.gpus > 0 && { "gpu-count": String(size.gpus), "gpu-type": GPU }) };
    const annotations = Object.fromEntries(
      Object.entries(hints).map(([key, value]) => [`capacity.cluster-autoscaler.kubernetes.io/${key}`, value]),
    );
    const matchLabels = { [CLUSTER_NAME_LABEL]: CLUSTER_NAME, [DEPLOYMENT_NAME_LABEL]: name };
    const spec = {
      clusterName: CLUSTER_NAME,
      failureDomain: zone,
      bootstrap:
        bootstrap === "kubeadm"
          ? { configRef: referenceTo(KubeadmConfigTemplates, name) }
          : { dataSecretName: USER_DATA },
      infrastructureRef: referenceTo(AwsMachineTemplates, name),
    };
    const labels = { "slipway.dev/instance-type": type, [CLUSTER_NAME_LABEL]: CLUSTER_NAME };
    return management.create(CoreDeployments, {
      metadata: { ...metadata, labels, annotations },
      spec: {
        clusterName: CLUSTER_NAME,
        replicas: 0,
        selector: { matchLabels },
        template: { metadata: { labels: { ...matchLabels, [WORKER_LABEL]: "" } }, spec },
      },
    });
  }

  async start(): Promise<void> {
    if (this.#environment.platform !== "kubernetes") return;
    for (const type of DEFAULT_TYPES) {
      await this.addDeployment(`sandbox-${type.replace(".", "-")}`, type, INSTANCE_TYPES[type] as InstanceSize);
    }
  }

  /** They may run against another control plane. Nodes join the sandbox all the same. */
  controllers(): Controller[] {
    const { plane, without } = this.#environment;
    const status = { initialization: { dataSecretCreated: true }, dataSecretName: USER_DATA };
    return [
      ...(without.includes("cluster-api") ? [] : clusterApiCore(plane.admin)),
      defineController(KubeadmConfigs, { name: "kubeadm-configs", reconcile: (_, { report }) => report(status) }),
      defineController(AwsMachines, {
        name: "aws-machines",
        reads: [CoreMachines],
        watches: [watch(KubeadmConfigs, (config) => [config]), watch(CoreMachines, (machine) => [machine])],
        reconcile: (instance, context) => this.#launch(instance, context),
        finalizer: {
          name: "awsmachine.infrastructure.cluster.x-k8s.io",
          // The cloud's controller deletes the Node of an instance that is gone, drained or not.
          cleanup: async ({ metadata }) => void (await plane.admin.delete(Nodes, { name: metadata.name })),
        },
      }),
    ];
  }

  async #launch(instance: Stored<AwsMachine>, { cache, client, report }: ObjectContext<AwsMachine>): Promise<void> {
    const { name, namespace, uid } = instance.metadata;
    const machine = cache.get(CoreMachines, { name, namespace });
    if (!machine || controllerOf(instance)?.kind !== CoreMachines.kind || instance.status?.initialization) return;
    const { configRef } = machine.spec.bootstrap;
    const config = configRef && cache.get(KubeadmConfigs, { name: configRef.name, namespace });
    if (configRef && !config) return;

    const { instanceType: type, rootVolume, spotMarketOptions } = instance.spec;
    const zone = machine.spec.failureDomain ?? PROVIDERS.aws.defaultZone;
    const size = this.#sizes.get(type);
    const targets = [type, `${type}/${zone}`, spotMarketOptions ? `${type}/spot` : ""];
    const types = ["Ready", "InstanceReady"];
    if (!size || targets.some((target) => this.#soldOut.has(target))) {
      const [reason, message] = ["InstanceProvisionFailed", `InsufficientInstanceCapacity: no ${type} capacity`];
      return report({ conditions: types.map((one) => ({ type: one, status: "False", reason, message })) });
    }
    const providerID = `aws:///${zone}/i-${uid.replaceAll("-", "").slice(0, 17)}`;
    if (!(await this.#environment.plane.admin.find(Nodes, { name }))) {
      await this.#kubelets.join({
        ...size,
        name,
        providerID,
        profile: "kubeadm",
        diskGiB: rootVolume?.size,
        labels: cloudLabels(type, REGION, zone),
        taints: config && [...(config.spec?.joinConfiguration?.nodeRegistration?.taints ?? []), UNINITIALIZED],
      });
    }
    await client.patch(AwsMachines, instance, { spec: { providerID } });
    return report({
      initialization: { provisioned: true },
      interruptible: Boolean(spotMarketOptions),
      conditions: types.map((one) => ({ type: one, status: "True", reason: "Ready" })),
    });
  }
}
