import {
  type ClusterMachine,
  ClusterMachines,
  INSTANCE_TYPE_LABEL,
  MachineDeployments,
} from "../../../api/cluster-api.js";
import { type Condition, findCondition, isConditionTrue } from "../../../kube/conditions.js";
import { controllerOf } from "../../../kube/objects.js";
import { valueAt } from "../../../support/json.js";
import type { Dialect, MachineProgress } from "../sets/dialect.js";
import { companions, DEPLOYMENT_LABEL } from "./templates.js";

const DELETE_ANNOTATION = "cluster.x-k8s.io/delete-machine";

export const dialect: Dialect = {
  sets: MachineDeployments,
  machines: ClusterMachines,
  memberLabel: DEPLOYMENT_LABEL,
  deleteAnnotations: [DELETE_ANNOTATION],
  // A Machine loses its owner as it is marked. Its MachineSet adopts it again once the controller has seen that.
  receipt: {
    request: (_, { metadata }) => ({ ownerReferences: metadata.ownerReferences?.filter((owner) => !owner.controller) }),
    isGiven: (_, machines) =>
      machines.every((one) => controllerOf(one) || !one.metadata.annotations?.[DELETE_ANNOTATION]),
  },
  forceAnnotations: [
    "machine.cluster.x-k8s.io/exclude-node-draining",
    "machine.cluster.x-k8s.io/exclude-wait-for-node-volume-detach",
  ],
  companions,
  typeOf: ({ metadata }) => metadata.labels?.[INSTANCE_TYPE_LABEL],
  setOf: ({ metadata }) => metadata.labels?.[DEPLOYMENT_LABEL],
  progressOf({ metadata, spec, status }: ClusterMachine): MachineProgress {
    const infrastructure = findCondition(status?.conditions, "InfrastructureReady");
    const delay = infrastructure?.status === "False" ? infrastructure.message || infrastructure.reason : undefined;
    // The provider's id stays when the infrastructure is no longer ready, as while it is being deleted.
    const readyAt = infrastructure?.status === "True" ? infrastructure.lastTransitionTime : undefined;
    const launchedAt = readyAt ?? (spec?.providerID || status?.nodeRef ? metadata.creationTimestamp : undefined);
    // v1beta2 never declares a Machine failed, so only the timeout ends a wait.
    return { node: status?.nodeRef?.name, failure: undefined, delay, launchedAt };
  },
  marked: (spec) => spec,
  isRollingOut(set, machines): boolean {
    const conditions = valueAt(set, ["status", "conditions"]) as Condition[] | undefined;
    const machineSets = new Set(machines.map(({ metadata }) => metadata.labels?.["cluster.x-k8s.io/set-name"]));
    return isConditionTrue(conditions, "RollingOut") || machineSets.size > 1;
  },
};
