// OpenShift's Machine API and Cluster API work alike: a set keeps a number of Machines. These are their differences.
import {
  type ClusterMachine,
  ClusterMachines,
  INSTANCE_TYPE_LABEL,
  MachineDeployments,
} from "../../api/cluster-api.js";
import type { Taint } from "../../api/core.js";
import { type Machine, MachineSets, type MachineSpec, Machines } from "../../api/machine-api.js";
import { findCondition } from "../../kube/conditions.js";
import type { Kind } from "../../kube/kind.js";
import { controllerOf, type KubeObject, type StringMap } from "../../kube/objects.js";
import type { LabelSelector } from "../../kube/selector.js";

export interface ScalableSet extends KubeObject {
  spec: {
    replicas?: number;
    clusterName?: string;
    selector: LabelSelector;
    template: { metadata?: { labels?: StringMap; annotations?: StringMap }; spec?: object };
  };
}

export interface MachineProgress {
  readonly node: string | undefined;
  /** Set once it can never run. A scale-down takes such a Machine as readily as an annotated one. */
  readonly failure: string | undefined;
  readonly delay: string | undefined;
}

export interface Dialect {
  readonly type: "MachineAPI" | "ClusterAPI";
  readonly sets: Kind<ScalableSet>;
  readonly machines: Kind;
  /** The label by which a Machine names its set. */
  readonly memberLabel: string;
  /** A scale-down prefers Machines with any of these. We set the first. */
  readonly deleteAnnotations: readonly [string, ...string[]];
  typeOf(set: ScalableSet): string | undefined;
  taintsOf(set: ScalableSet): Taint[];
  setOf(machine: KubeObject): string | undefined;
  progressOf(machine: KubeObject): MachineProgress;
  /** A Machine's spec, changed so that its Node is born with the labels and taints, where the API can do that. */
  marked(spec: object | undefined, labels: StringMap, taints: readonly Taint[]): object | undefined;
}

export const machineApi: Dialect = {
  type: "MachineAPI",
  sets: MachineSets,
  machines: Machines,
  memberLabel: "machine.openshift.io/cluster-api-machineset",
  deleteAnnotations: ["machine.openshift.io/delete-machine", "machine.openshift.io/cluster-api-delete-machine"],
  typeOf({ metadata, spec }): string | undefined {
    const value = (spec.template.spec as MachineSpec | undefined)?.providerSpec?.value ?? {};
    const type = value.instanceType ?? value.vmSize ?? value.machineType ?? value.flavor;
    return metadata.labels?.[INSTANCE_TYPE_LABEL] ?? (typeof type === "string" ? type : undefined);
  },
  taintsOf: ({ spec }) => (spec.template.spec as MachineSpec | undefined)?.taints ?? [],
  setOf: (machine) => controllerOf(machine)?.name,
  progressOf({ status }: Machine): MachineProgress {
    const creation = findCondition(status?.providerStatus?.conditions, "MachineCreation");
    return {
      node: status?.nodeRef?.name,
      failure: status?.errorMessage ?? status?.errorReason ?? (status?.phase === "Failed" ? "it failed" : undefined),
      delay: creation?.status === "False" ? (creation.message ?? creation.reason) : undefined,
    };
  },
  marked(spec: MachineSpec | undefined, labels, taints): MachineSpec {
    const metadata = { ...spec?.metadata, labels: { ...spec?.metadata?.labels, ...labels } };
    return { ...spec, metadata, taints: [...(spec?.taints ?? []), ...taints] };
  },
};

export const clusterApi: Dialect = {
  type: "ClusterAPI",
  sets: MachineDeployments,
  machines: ClusterMachines,
  memberLabel: "cluster.x-k8s.io/deployment-name",
  deleteAnnotations: ["cluster.x-k8s.io/delete-machine"],
  typeOf: ({ metadata }) => metadata.labels?.[INSTANCE_TYPE_LABEL],
  taintsOf: ({ spec }) => (spec.template.spec as { taints?: Taint[] } | undefined)?.taints ?? [],
  setOf: ({ metadata }) => metadata.labels?.[clusterApi.memberLabel],
  progressOf({ status }: ClusterMachine): MachineProgress {
    const infrastructure = findCondition(status?.conditions, "InfrastructureReady");
    const delay = infrastructure?.status === "False" ? infrastructure.message || infrastructure.reason : undefined;
    // v1beta2 never declares a Machine failed, so only the timeout ends a wait.
    return { node: status?.nodeRef?.name, failure: undefined, delay };
  },
  marked: (spec) => spec,
};
