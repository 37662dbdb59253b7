import { INSTANCE_TYPE_LABEL } from "../../../api/cluster-api.js";
import { type Machine, MachineSets, type MachineSpec, Machines } from "../../../api/machine-api.js";
import { findCondition } from "../../../kube/conditions.js";
import { controllerOf } from "../../../kube/objects.js";
import type { Dialect, MachineProgress } from "../sets/dialect.js";
import { receipt } from "./receipt.js";

export const dialect: Dialect = {
  sets: MachineSets,
  machines: Machines,
  memberLabel: "machine.openshift.io/cluster-api-machineset",
  deleteAnnotations: ["machine.openshift.io/delete-machine", "machine.openshift.io/cluster-api-delete-machine"],
  receipt,
  forceAnnotations: ["machine.openshift.io/exclude-node-draining"],
  typeOf({ metadata, spec }): string | undefined {
    const value = (spec.template.spec as MachineSpec | undefined)?.providerSpec?.value ?? {};
    const type = value.instanceType ?? value.vmSize ?? value.machineType ?? value.flavor;
    return metadata.labels?.[INSTANCE_TYPE_LABEL] ?? (typeof type === "string" ? type : undefined);
  },
  setOf: (machine) => controllerOf(machine)?.name,
  progressOf(machine: Machine): MachineProgress {
    const { status } = machine;
    const { conditions, vmState } = status?.providerStatus ?? {};
    // AWS and vSphere use the first name, Azure and GCP the second.
    const creation = findCondition(conditions, "MachineCreation") ?? findCondition(conditions, "MachineCreated");
    const delay = creation?.status === "False" ? (creation.message ?? creation.reason) : undefined;
    const failed = status?.phase === "Failed" || vmState === "Failed";
    return {
      node: status?.nodeRef?.name,
      failure: status?.errorMessage ?? status?.errorReason ?? (failed ? (delay ?? "it failed") : undefined),
      delay,
      launchedAt: launchOf(machine),
      terminatedAt: terminationOf(machine),
    };
  },
  marked(spec: MachineSpec | undefined, labels, taints): MachineSpec {
    const metadata = { ...spec?.metadata, labels: { ...spec?.metadata?.labels, ...labels } };
    return { ...spec, metadata, taints: [...(spec?.taints ?? []), ...taints] };
  },
};

function launchOf({ metadata, spec, status }: Machine): string | undefined {
  const exists = findCondition(status?.conditions, "InstanceExists");
  if (exists?.status === "True") return exists.lastTransitionTime ?? metadata.creationTimestamp;
  // The condition is Unknown while the cloud does not answer, and the instance is then taken to run on.
  return exists?.status !== "False" && (spec?.providerID || status?.nodeRef) ? metadata.creationTimestamp : undefined;
}

/** The Machine API terminates an instance as soon as its Machine is drained and no hook holds it back. */
function terminationOf({ status }: Machine): string | undefined {
  const drained = findCondition(status?.conditions, "Drained");
  const terminable = findCondition(status?.conditions, "Terminable");
  if (drained?.status !== "True" || !drained.lastTransitionTime || terminable?.status === "False") return undefined;
  return [drained.lastTransitionTime, terminable?.lastTransitionTime ?? ""].sort().at(-1);
}
