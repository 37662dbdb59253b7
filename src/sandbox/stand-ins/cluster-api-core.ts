// Stands in for Cluster API's core controllers, without the MachineSet between a deployment and its Machines.
import { randomBytes } from "node:crypto";
import { type Node, Nodes, type Taint } from "../../api/core.js";
import type { KubeClient } from "../../kube/client.js";
import { type ConditionStatus, type ConditionUpdate, findCondition } from "../../kube/conditions.js";
import { controllerOf, controllerReference, isDeleting, type KubeObject, type Stored } from "../../kube/objects.js";
import { matchesSelector } from "../../kube/selector.js";
import {
  type Controller,
  defineController,
  index,
  type ObjectContext,
  type Result,
  requeueAfter,
  TerminalError,
  watch,
} from "../../runtime/index.js";
import { containsJson, sameJson } from "../../support/json.js";
import {
  AwsMachines,
  AwsMachineTemplates,
  CLUSTER_NAME_LABEL,
  type CoreDeployment,
  CoreDeployments,
  type CoreMachine,
  CoreMachines,
  DEPLOYMENT_NAME_LABEL,
  KubeadmConfigs,
  KubeadmConfigTemplates,
  referenceTo,
  UNINITIALIZED,
} from "./cluster-api-kinds.js";
import { DRAIN_RETRY_MS, drain } from "./drain.js";

const DELETE_FIRST = "cluster.x-k8s.io/delete-machine";
const SKIP_DRAIN = "machine.cluster.x-k8s.io/exclude-node-draining";
/** On a Node: the taints with `propagation: Always` that it got from its Machine. */
const OWNED_TAINTS = "cluster.x-k8s.io/taints-from-machine";
/** Only these of a Machine's labels reach its Node. */
const SYNCED_LABEL =
  /^(node-role\.kubernetes\.io|([^/]+\.)?(node-restriction\.kubernetes\.io|node\.cluster\.x-k8s\.io))(\/|$)/;
/** Whatever ends these waits also wakes the controller. */
const WAIT = requeueAfter(60_000);

const machinesByNode = index(CoreMachines, ({ status }) => [status?.nodeRef?.name]);

/** `workload` is the cluster that the Nodes join, which need not be the one that these controllers run against. */
export function clusterApiCore(workload: KubeClient): Controller[] {
  const wakeDeployments = [AwsMachineTemplates, KubeadmConfigTemplates].map((kind) =>
    watch<KubeObject>(kind, ({ metadata }, cache) => cache.list(CoreDeployments, metadata.namespace)),
  );
  return [
    defineController(CoreDeployments, {
      name: "machine-deployments",
      owns: [CoreMachines],
      watches: [
        ...wakeDeployments,
        watch(CoreMachines, (machine, cache) => (controllerOf(machine) ? [] : cache.list(CoreDeployments))),
      ],
      reconcile: scale,
      finalizer: { name: "cluster.x-k8s.io/machinedeployment", cleanup: deleteMachines },
    }),
    defineController(CoreMachines, {
      name: "cluster-machines",
      owns: [AwsMachines],
      reads: [AwsMachineTemplates, KubeadmConfigTemplates],
      watches: [watch(Nodes, ({ metadata }, cache) => cache.lookup(machinesByNode, metadata.name))],
      reconcile: (machine, context) => follow(machine, context, workload),
      finalizer: {
        name: "machine.cluster.x-k8s.io",
        cleanup: (machine, context) => retire(machine, context, workload),
      },
    }),
  ];
}

function annotated({ metadata }: KubeObject, key: string): boolean {
  return key in (metadata.annotations ?? {});
}

function isPaused(object: KubeObject): boolean {
  return annotated(object, "cluster.x-k8s.io/paused");
}

async function scale(deployment: Stored<CoreDeployment>, context: ObjectContext<CoreDeployment>): Promise<void> {
  if (isPaused(deployment)) return;
  const { cache, client, setStatus } = context;
  const { replicas = 1, selector, template } = deployment.spec;
  if (!matchesSelector(selector, template.metadata?.labels)) {
    throw new TerminalError("selector must match the template's labels");
  }
  for (const machine of cache.list(CoreMachines, deployment.metadata.namespace)) {
    if (controllerOf(machine) || isDeleting(machine) || !matchesSelector(selector, machine.metadata.labels)) continue;
    // The cache may not show yet that this deployment is what orphaned it.
    const current = await client.find(CoreDeployments, deployment);
    if (current?.metadata.uid !== deployment.metadata.uid || isDeleting(current)) return;
    await client.patch(CoreMachines, machine, { metadata: { ownerReferences: [controllerReference(deployment)] } });
  }
  const machines = cache.ownedBy(deployment, CoreMachines).filter((machine) => !isDeleting(machine));
  for (let count = machines.length; count < replicas; count++) await createMachine(deployment, context);

  const rank = (machine: CoreMachine): number =>
    annotated(machine, DELETE_FIRST) ? 0 : machine.status?.nodeRef ? 2 : 1;
  machines.sort((a, b) => rank(a) - rank(b) || a.metadata.name.localeCompare(b.metadata.name));
  for (const victim of machines.splice(0, Math.max(0, machines.length - replicas))) {
    await client.delete(CoreMachines, victim);
  }
  // These fields of the template reach Machines that exist already, and a Machine's own taints are overwritten.
  for (const machine of machines) {
    const { metadata = {}, spec } = template;
    if (containsJson(machine.metadata, metadata) && sameJson(machine.spec.taints ?? [], spec.taints ?? [])) continue;
    await client.patch(CoreMachines, machine, { metadata, spec: { taints: spec.taints ?? null } });
  }
  await setStatus({ replicas: machines.length, observedGeneration: deployment.metadata.generation });
}

/** Makes a Machine, and a copy of each of its templates under the same name. */
async function createMachine(
  deployment: Stored<CoreDeployment>,
  { cache, client }: ObjectContext<CoreDeployment>,
): Promise<void> {
  const { clusterName, template } = deployment.spec;
  const { infrastructureRef, bootstrap } = template.spec;
  const { namespace } = deployment.metadata;
  const infrastructure = cache.get(AwsMachineTemplates, { namespace, name: infrastructureRef.name });
  const config =
    bootstrap.configRef && cache.get(KubeadmConfigTemplates, { namespace, name: bootstrap.configRef.name });
  if (!infrastructure || (bootstrap.configRef && !config)) throw new TerminalError("a template does not exist");

  const name = `${deployment.metadata.name.slice(0, 57)}-${randomBytes(3).toString("hex").slice(1)}`;
  const own = { [CLUSTER_NAME_LABEL]: clusterName, [DEPLOYMENT_NAME_LABEL]: deployment.metadata.name };
  const labels = { ...template.metadata?.labels, ...own };
  const machine = await client.create(CoreMachines, {
    metadata: { ...template.metadata, name, namespace, labels, ownerReferences: [controllerReference(deployment)] },
    spec: {
      ...template.spec,
      infrastructureRef: referenceTo(AwsMachines, name),
      bootstrap: config ? { configRef: referenceTo(KubeadmConfigs, name) } : bootstrap,
    },
  });
  const metadata = { name, namespace, labels, ownerReferences: [controllerReference(machine)] };
  if (config) await client.create(KubeadmConfigs, { metadata, spec: config.spec.template.spec });
  await client.create(AwsMachines, { metadata, spec: infrastructure.spec.template.spec });
}

async function deleteMachines(
  deployment: Stored<CoreDeployment>,
  { cache, client }: ObjectContext<CoreDeployment>,
): Promise<Result> {
  if (isPaused(deployment) || deployment.metadata.finalizers?.includes("orphan")) return WAIT;
  const machines = cache.ownedBy(deployment, CoreMachines);
  for (const machine of machines) if (!isDeleting(machine)) await client.delete(CoreMachines, machine);
  return machines.length > 0 ? WAIT : undefined;
}

async function follow(
  machine: Stored<CoreMachine>,
  context: ObjectContext<CoreMachine>,
  workload: KubeClient,
): Promise<Result> {
  if (isPaused(machine)) return;
  const { cache, client, report } = context;
  const instance = cache.get(AwsMachines, machine);
  const { status = "False", reason = "NotReady", message } = findCondition(instance?.status?.conditions, "Ready") ?? {};
  const conditions: ConditionUpdate[] = [
    { type: "InfrastructureReady", status: status as ConditionStatus, reason, message },
  ];
  const providerID = instance?.status?.initialization?.provisioned && instance.spec.providerID;
  // There is no phase for a failure.
  if (!providerID) return machine.status?.nodeRef ? undefined : report({ phase: "Provisioning", conditions });

  if (!machine.spec.providerID) await client.patch(CoreMachines, machine, { spec: { providerID } });
  const node = await workload.find(Nodes, { name: machine.metadata.name });
  if (!node) return;
  await syncNode(workload, machine, node, instance.status?.interruptible === true);
  return report({ phase: "Running", nodeRef: { name: node.metadata.name }, conditions });
}

async function syncNode(workload: KubeClient, machine: CoreMachine, node: Stored<Node>, spot: boolean): Promise<void> {
  const idOf = ({ key, effect }: Taint): string => `${key}:${effect}`;
  const { taints: declared = [], clusterName } = machine.spec;
  const ownedBefore = node.metadata.annotations?.[OWNED_TAINTS];
  const always = declared.filter(({ propagation }) => propagation === "Always");
  const enforced = (ownedBefore === undefined ? declared : always).map(({ propagation: _, ...taint }) => taint);
  const dropped = (ownedBefore?.split(",") ?? []).filter((id) => !declared.some((taint) => idOf(taint) === id));
  const present = node.spec?.taints ?? [];
  const taints = [
    ...present
      .filter((taint) => ![...dropped, idOf(UNINITIALIZED)].includes(idOf(taint)))
      .map((taint) => enforced.find((wanted) => idOf(wanted) === idOf(taint)) ?? taint),
    ...enforced.filter((wanted) => !present.some((taint) => idOf(taint) === idOf(wanted))),
  ];
  const synced = Object.entries(machine.metadata.labels ?? {}).filter(([key]) => SYNCED_LABEL.test(key));
  const metadata = {
    resourceVersion: node.metadata.resourceVersion,
    labels: { ...Object.fromEntries(synced), ...(spot && { "cluster.x-k8s.io/interruptible": "" }) },
    annotations: {
      [CLUSTER_NAME_LABEL]: clusterName,
      "cluster.x-k8s.io/cluster-namespace": machine.metadata.namespace,
      "cluster.x-k8s.io/machine": machine.metadata.name,
      [OWNED_TAINTS]: always.map(idOf).sort().join(","),
    },
  };
  if (sameJson(taints, present) && containsJson(node.metadata, metadata)) return;
  await workload.patch(Nodes, node, { metadata, spec: { taints } });
}

/** Drains, and then deletes the instance. A foreground deletion has the garbage collector delete that first. */
async function retire(
  machine: Stored<CoreMachine>,
  context: ObjectContext<CoreMachine>,
  workload: KubeClient,
): Promise<Result> {
  if (isPaused(machine)) return WAIT;
  const { client, report } = context;
  await report({ phase: "Deleting" });
  const instance = await client.find(AwsMachines, machine);
  if (!instance) return;
  if (isDeleting(instance)) return WAIT;
  if (!annotated(machine, SKIP_DRAIN)) {
    const { done, refusal } = await drain(workload, machine.metadata.name);
    if (refusal) {
      await report({ conditions: [{ type: "Deleting", status: "True", reason: "DrainingNode", message: refusal }] });
    }
    if (!done) return requeueAfter(DRAIN_RETRY_MS);
  }
  await client.delete(AwsMachines, instance);
  return requeueAfter(DRAIN_RETRY_MS);
}
