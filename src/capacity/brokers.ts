import { CAPACITY_CONTROLLER_NAME, type KueueKinds, KueueV1beta1, KueueV1beta2 } from "../api/kueue.js";
import { grantName, MACHINES_FINALIZER, MachineGrants } from "../api/machine-grant.js";
import { firstIn } from "../api/predecessors.js";
import { isDeleting } from "../kube/objects.js";
import {
  type Context,
  type Controller,
  defineController,
  defineLoop,
  hasFinalizer,
  type Result,
} from "../runtime/index.js";
import type { Backends } from "./backends/registry.js";
import { BrokerPass } from "./broker.js";
import { Buyer } from "./buyer.js";
import { configReader, InstaScaleConfigs, OcmSecrets } from "./instascale.js";
import type { Owner } from "./owners/owner.js";
import { workloadOwner } from "./owners/workload.js";
import { Wrappers, wrapperOwner } from "./owners/wrapper.js";
import type { CapacitySettings } from "./settings.js";
import { MachineDeploymentView, MachineSetView, NamespaceView, NodeView, Predecessors } from "./views.js";

/** The broker, once for each version of Kueue. Exactly one is awake, whether or not the cluster has Kueue. */
export function brokerControllers(settings: () => CapacitySettings, backends: Backends): Controller[] {
  const readConfig = configReader();
  let passiveFor: string | undefined;
  let last: Promise<unknown> = Promise.resolve();

  const pass = (kueue: KueueKinds, context: Context): Promise<Result> => {
    const { cache, log } = context;
    const predecessor = firstIn(settings().predecessorNamespaces, cache.list(Predecessors));
    if (predecessor && predecessor !== passiveFor) log.warn({ deployment: predecessor }, "AppWrappers are left to it");
    passiveFor = predecessor;
    const wrappers = cache.list(Wrappers);
    const owners = [...(predecessor ? [] : wrappers.map(wrapperOwner)), ...workloadOwners(kueue, context)];
    const leftAlone = new Set(predecessor ? wrappers.map(({ metadata }) => metadata.uid) : []);
    const buyer = new Buyer(context, backends, settings(), readConfig(context));
    return new BrokerPass(context, settings(), buyer).run(
      owners.map((owner) => endedWithNamespace(owner, context)),
      leftAlone,
    );
  };

  const broker = (name: string, kueue: KueueKinds, when: Pick<Controller, "requires" | "unless">): Controller[] => {
    const kueueViews = [kueue.Workloads, kueue.AdmissionChecks, kueue.ResourceFlavors];
    const optional = [Wrappers, MachineSetView, MachineDeploymentView];
    const loop = defineLoop({
      ...when,
      name,
      watches: [MachineGrants, InstaScaleConfigs, OcmSecrets, Predecessors, NamespaceView, ...optional, ...kueueViews],
      reads: [NodeView],
      optional: [...optional, ...kueueViews.filter((kind) => !when.requires?.includes(kind))],
      run(context): Promise<Result> {
        // When Kueue is upgraded, one broker wakes while the other finishes its last pass.
        const run = (): Promise<Result> => pass(kueue, context);
        const next = last.then(run, run);
        last = next;
        return next;
      },
    });
    const checks = defineController(kueue.AdmissionChecks, {
      ...when,
      name: `admission-check-${kueue.AdmissionChecks.version}`,
      async reconcile({ spec }, { report }) {
        if (spec.controllerName !== CAPACITY_CONTROLLER_NAME) return;
        const message = "Slipway gets machines for the Workloads that wait for this check.";
        await report({ conditions: [{ type: "Active", status: "True", reason: "Active", message }] });
      },
    });
    return [loop, checks];
  };
  return [
    ...broker("capacity", KueueV1beta1, { unless: [KueueV1beta2.Workloads] }),
    ...broker("capacity-with-kueue", KueueV1beta2, { requires: [KueueV1beta2.Workloads] }),
  ];
}

/** A namespace can hang in its deletion, or be forced out from around its objects, which then take no more writes. */
function endedWithNamespace(owner: Owner, { cache }: Context): Owner {
  const namespace = cache.get(NamespaceView, owner.ref.namespace);
  return namespace && !isDeleting(namespace) ? owner : { ...owner, stage: "ended" };
}

function workloadOwners(kueue: KueueKinds, { cache }: Context): Owner[] {
  const ours = cache.list(kueue.AdmissionChecks).filter(({ spec }) => spec.controllerName === CAPACITY_CONTROLLER_NAME);
  const checks = new Set(ours.map(({ metadata }) => metadata.name));
  return cache.list(kueue.Workloads).flatMap((workload) => {
    const grant = cache.get(MachineGrants, grantName(workload.metadata.uid));
    const asks = workload.status?.admissionChecks?.some(({ name }) => checks.has(name));
    if (!grant && !asks && !hasFinalizer(workload, MACHINES_FINALIZER)) return [];
    return workloadOwner(kueue, workload, grant, { checks, flavor: (name) => cache.get(kueue.ResourceFlavors, name) });
  });
}
