// The fields of Cluster API and of its AWS and kubeadm providers that the stand-ins use.
import { ClusterMachines, MachineDeployments } from "../../api/cluster-api.js";
import type { Taint } from "../../api/core.js";
import type { CustomResourceDefinition } from "../../api/crd.js";
import type { Condition } from "../../kube/conditions.js";
import { defineKind, type Kind } from "../../kube/kind.js";
import type { KubeObject, StringMap } from "../../kube/objects.js";
import type { LabelSelector } from "../../kube/selector.js";
import { looseCrd } from "../crds.js";

export const CLUSTER_NAME_LABEL = "cluster.x-k8s.io/cluster-name";
export const DEPLOYMENT_NAME_LABEL = "cluster.x-k8s.io/deployment-name";
/** A worker registers with this taint, and Cluster API takes it off once it has labelled the Node. */
export const UNINITIALIZED: Taint = { key: "node.cluster.x-k8s.io/uninitialized", effect: "NoSchedule" };

export interface ProviderReference {
  apiGroup: string;
  kind: string;
  name: string;
}

interface MachineSpec {
  clusterName: string;
  bootstrap: { configRef?: ProviderReference; dataSecretName?: string };
  infrastructureRef: ProviderReference;
  failureDomain?: string;
  providerID?: string;
  taints?: Array<Taint & { propagation: "Always" | "OnInitialization" }>;
}

export interface CoreMachine extends KubeObject {
  spec: MachineSpec;
  status?: { phase?: string; nodeRef?: { name: string }; conditions?: Condition[] };
}

export interface CoreDeployment extends KubeObject {
  spec: {
    clusterName: string;
    replicas?: number;
    selector: LabelSelector;
    template: { metadata?: { labels?: StringMap; annotations?: StringMap }; spec: MachineSpec };
  };
  status?: { replicas?: number; observedGeneration?: number };
}

export interface AwsMachine extends KubeObject {
  spec: { instanceType: string; providerID?: string; rootVolume?: { size: number }; spotMarketOptions?: object };
  status?: { initialization?: { provisioned: boolean }; interruptible?: boolean; conditions?: Condition[] };
}

export interface KubeadmConfig extends KubeObject {
  spec?: { joinConfiguration?: { nodeRegistration?: { taints?: Taint[] } } };
  status?: { initialization?: { dataSecretCreated: boolean }; dataSecretName?: string };
}

export interface Template<T extends AwsMachine | KubeadmConfig> extends KubeObject {
  spec: { template: { spec: T["spec"] } };
  status?: { capacity?: StringMap };
}

const [CORE, INFRASTRUCTURE, BOOTSTRAP] = ["", "infrastructure.", "bootstrap."].map(
  (prefix) => `${prefix}cluster.x-k8s.io/v1beta2`,
) as [string, string, string];

export const CoreMachines = defineKind<CoreMachine>(CORE, ClusterMachines.kind, ClusterMachines.plural);
export const CoreDeployments = defineKind<CoreDeployment>(CORE, MachineDeployments.kind, MachineDeployments.plural);
export const MachineHealthChecks = defineKind(CORE, "MachineHealthCheck", "machinehealthchecks");
export const AwsMachines = defineKind<AwsMachine>(INFRASTRUCTURE, "AWSMachine", "awsmachines");
export const AwsMachineTemplates = defineKind<Template<AwsMachine>>(
  INFRASTRUCTURE,
  "AWSMachineTemplate",
  "awsmachinetemplates",
);
export const KubeadmConfigs = defineKind<KubeadmConfig>(BOOTSTRAP, "KubeadmConfig", "kubeadmconfigs");
export const KubeadmConfigTemplates = defineKind<Template<KubeadmConfig>>(
  BOOTSTRAP,
  "KubeadmConfigTemplate",
  "kubeadmconfigtemplates",
);

/** Cluster API finds the version of a provider's kind by this label on its CRD. */
export function providerCrd(kind: Kind): CustomResourceDefinition {
  const crd = looseCrd(kind);
  return { ...crd, metadata: { ...crd.metadata, labels: { "cluster.x-k8s.io/v1beta2": kind.version } } };
}

export function referenceTo({ group, kind }: Kind, name: string): ProviderReference {
  return { apiGroup: group, kind, name };
}
