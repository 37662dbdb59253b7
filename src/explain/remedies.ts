import type { GrantReason, QueueReason } from "../api/reasons.js";
import { shellQuote } from "../support/shell.js";
import type { Subject } from "./types.js";

const WAIT = "Nothing to do: this passes by itself.";
const ASK_FOR_MACHINES = "or {askForMachines}";
const RESUBMIT = "then delete the workload and submit it again";
const IMAGE = "Check the image's name and tag, and that the namespace has a pull secret for its registry.";
const RESUME = "Start it again with `slipway ray resume {name} -n {namespace}`.";
const DOCTOR = "Ask an admin to run `slipway doctor`";

// These tables are typed by the reasons, so that a new reason does not compile without a remedy.
const OF_QUEUE: Record<Exclude<QueueReason, "Completed" | "ItemsCreated">, string> = {
  InsufficientResources: `Wait for other workloads to end, ask for less, ${ASK_FOR_MACHINES}.`,
  ResourcesScattered: `Use more pods that each ask for less, ${ASK_FOR_MACHINES}.`,
  UntoleratedTaint: "If those nodes are meant for you, add a toleration for the taint to the pods.",
  NoMatchingNode: `Correct the pods' nodeSelector or affinity, ${ASK_FOR_MACHINES}.`,
  NoNumaZone: "Make each pod fit one zone, or wait for a zone to empty. `slipway numa show` draws them.",
  BehindReservation: "Wait for that gang to start, or state a short `dispatchDuration.limit` to run in the gap.",
  PodsUnschedulable: "Mend what the scheduler names, such as a missing volume claim. It holds no room meanwhile.",
  WaitingForMachines: `It goes on when its machines have joined. If none are ordered: ${DOCTOR}.`,
  QuotaExceeded: "End other work in the namespace, or ask an admin to raise its ResourceQuota.",
  AccessCheckMissing: `${DOCTOR}: the queue's webhook must check a wrapper before it runs.`,
  Unreviewed: "Save it again, or ask an admin to, as the message says.",
  DiscoveryFailed: "Ask an admin to mend the API that the message names. It is tried again.",
  Requeued: "Too few of its pods ran in time, so it tries again. See why with `kubectl get events -n {namespace}`.",
  CreatingItems: WAIT,
  Suspended: "Set spec.suspend to false to go on, unless a queue manages it.",
  ItemFailed: `Read the log of its pods and mend the cause, ${RESUBMIT}.`,
  ItemsDeleted: "To run it again, delete the workload and submit it again.",
  InvalidWrapper: `Correct the field that the message names, ${RESUBMIT}.`,
  ItemRefused: `Correct the object that the API server refused, ${RESUBMIT}.`,
  DeadlineExceeded: `Raise schedulingSpec.dispatchDuration.limit, ${RESUBMIT}.`,
  RequeuesSpent: `See why its pods did not run with \`kubectl get events -n {namespace}\`, ${RESUBMIT}.`,
  MachinesFailed: `Choose another machine type, ${RESUBMIT}.`,
};

const OF_GRANTS: Record<GrantReason, string> = {
  NoBackend: `${DOCTOR}: this cluster has no way to buy machines.`,
  BackendError: "Ask an admin to check the machine backend and its credentials. It is tried again.",
  MachineLimit:
    "Wait for machines to go back (`slipway machines list -n {namespace}`), or ask an admin to raise maxMachines.",
  GpuLimit: "Wait for GPUs to go back (`slipway machines list -n {namespace}`), or ask an admin to raise maxGpus.",
  BehindOthers: "Wait for the workloads ahead of it (`slipway queue list -n {namespace}`), or raise its priority.",
  PurchasesPaused: "It goes on by itself once an admin runs `slipway machines resume`.",
  BudgetSpent: "See the budget with `slipway limits -n {namespace}`. Wait for next month, or ask an admin to raise it.",
  BudgetNearlySpent: "See what it went on with `slipway cost --by workload -n {namespace}`.",
  PriceUnknown: `Ask an admin for the price, or name a type that has one (\`slipway machines types -n {namespace}\`), ${RESUBMIT}.`,
  GpusIdle: "Pause the workload or take it down while it has nothing to compute.",
  TakenBack: `Ask an admin why the machines were taken back, ${RESUBMIT}.`,
  ReleasingAll: "Ask an admin when capacity.releaseAll will be turned off.",
  InvalidRequest: "Give one machine type for each pod group, or `auto`.",
  UnknownMachineType: `Name a type from \`slipway machines types -n {namespace}\`, or ask an admin to add this one, ${RESUBMIT}.`,
  MachineTooSmall:
    "Name a type that fits, from the message or `slipway machines types -n {namespace}`, or ask for less in each pod.",
  MachineTainted: "Add a toleration for the machine type's taint to the pods.",
  NoMatchingMachine:
    "Change the selector, affinity or market that the message names, or ask an admin for such machines.",
  MachineTypeNotAllowed: "Name one of the types in the message, or ask an admin to add yours to allowedTypes.",
  VolumeMissing: "Create the PersistentVolumeClaim that the message names. It then goes on by itself.",
  AboveLimit: `Ask for less than the limit (\`slipway limits -n {namespace}\`), or ask an admin to raise it, ${RESUBMIT}.`,
  Booting: "Machines take minutes to join. If the message quotes an error of the cloud, try another machine type.",
  MachinesReady: WAIT,
  SetBusy: "Another change to the machine set must end first. If this lasts, ask an admin.",
  ReplicasChanged: "Ask an admin to stop whatever else scales the machine set, such as an autoscaler.",
  MachineFailed: "The cloud could not supply the machine. If it is out of stock, name another machine type.",
  ProvisioningTimeout:
    "The machines did not join in time. Name another machine type, or ask an admin to check the cloud.",
  NeverStarted: `Its pods did not start on the machines. See why with \`kubectl get events -n {namespace}\`, ${RESUBMIT}.`,
  ImagePullFailed: `${IMAGE} Correct the image in place: machines are then bought again.`,
  PodsCannotRun: "See why with `kubectl get events -n {namespace}`. Machines are bought again once the pods change.",
  MachineUnhealthy: "Nothing to do: a machine that does not recover is replaced.",
  Idle: "Nothing to do: machines are bought again when pods need them.",
  WorkEnded: WAIT,
  HeldTooLong: "It reached capacity.maxHoldTime. Split the work, or ask an admin for more time.",
  NotNeeded: WAIT,
  ReleaseOverdue: "Ask an admin to see what keeps the machines from draining. They still cost money.",
};

const NO_OPERATOR = "If this lasts, the operator is down or this part is off: run `slipway doctor`.";

export const REMEDIES: Readonly<Record<string, string>> = {
  ...OF_QUEUE,
  ...OF_GRANTS,
  AwaitingQuota: "Wait for Kueue quota, ask for less, or ask an admin to raise the ClusterQueue's quota.",
  AwaitingKueue: "If this lasts, check that Kueue runs and manages this kind and namespace.",
  AwaitingAdmissionCheck: "Wait for the admission check, or ask an admin about its controller.",
  Paused: RESUME,
  IdleTimeout: RESUME,
  Deactivated: "Set spec.active to true on the Workload to queue it again.",
  Unschedulable: `Ask for less, add the toleration or node label that the message names, ${ASK_FOR_MACHINES}.`,
  TopologyAffinityError: "The kubelet found no zone for the pod. Make it fit one, or use the NUMA-aware scheduler.",
  ErrImagePull: IMAGE,
  ImagePullBackOff: IMAGE,
  InvalidImageName: IMAGE,
  CrashLoopBackOff: "Read why it ends with `kubectl logs --previous {pod} -n {namespace}`.",
  CreateContainerConfigError: "Create the Secret or ConfigMap that the message names.",
  PodsStarting: "Large images take minutes to pull. If this lasts, see `kubectl get events -n {namespace}`.",
  NoPods: "If this lasts, something refuses its pods: see `kubectl get events -n {namespace}`.",
  AwaitingCluster: "Ask about its cluster with `slipway explain ray/{cluster} -n {namespace}`.",
  Dispatched: WAIT,
  JobStarting: WAIT,
  JobFailed: `Read the log with \`{logs}\` and mend the cause, ${RESUBMIT}.`,
  Deleting: "It is being deleted. If this lasts, see which finalizers it still has.",
  RoutePending:
    "If this lasts, ask an admin to check the router. `slipway ray dashboard {cluster} --port-forward -n {namespace}` needs no Route.",
  RouteRefused:
    "Use another cluster name, or have the host freed. `slipway ray dashboard {cluster} --port-forward -n {namespace}` needs no Route.",
  DashboardStarting: "Ray takes a while to start. If this lasts, read the head pod's log.",
  DashboardOpen: "Anyone who reaches it can run code. Take it down, and use an image with Ray 2.52 or later.",
  KubeRayMissing: "Ask an admin to install the KubeRay operator.",
  AwaitingKubeRay: "If this lasts, ask an admin whether KubeRay runs and watches this namespace.",
  AwaitingDispatcher: NO_OPERATOR,
  AwaitingOperator: NO_OPERATOR,
  OperatorDown: `${DOCTOR}, and to read the operator's log. Nothing is lost meanwhile.`,
  ApiKeyNotValidated: "Test the key with `slipway nim check`, and put a valid one in the Account's Secret as api_key.",
  ConfigMapNotUpdated: "See with `slipway nim check` whether NVIDIA's catalog can be reached. It is tried again.",
  LoginMissing: "Undeploy it with `slipway nim undeploy {name} -n {namespace}`, and deploy it without --expose.",
  WaitingForMesh: "Look at the pods and status of the mesh component that the message names.",
  MeshNotReady: "Look at the pods and status of the mesh component that the message names. It is tried again.",
  WaitingForPods: "Look at the pods of the workload that the message names.",
  PodsNotReady: "Look at the pods of the workload that the message names.",
  MissingOperator: "Ask an admin to install the operator that the message names.",
  MeshConflict: "Give the mesh another name or namespace, or use the one that exists.",
  InvalidSpec: "Correct the field that the message names.",
  RepoFetchFailed: "Check the repo's uri, and that the operator can reach it.",
  RenderFailed: "Reproduce it with `slipway mesh render -f FILE`, and correct the manifests.",
  ApplyFailed: "Correct the object that the API server refused. `slipway mesh diff -f FILE` shows what would change.",
  WrongName: "Create it again under the name numaresourcesoperator.",
  MachineConfigPoolIsUpdating: "Its nodes reboot one at a time. Follow them with `kubectl get machineconfigpools`.",
  DaemonSetIsUpdating: "If this lasts, look at the exporter's pods in the operator's namespace.",
};

const BY_FLAG = "submit it again with `--machine-types auto`, so that nodes are bought for it";
/** How each kind asks for machines. A Workload cannot: its queue decides. */
const HOW_TO_GET_MACHINES: Readonly<Record<string, string>> = {
  RayCluster: BY_FLAG,
  RayJob: BY_FLAG,
  AppWrapper: "have nodes bought for it with `kubectl label appwrapper {name} orderedinstance=auto -n {namespace}`",
};

/** The objects, beside the subject, that a remedy may have to name. */
export interface Involved {
  readonly pod?: string | undefined;
  readonly cluster?: string | undefined;
}

/** Other projects' reasons are open-ended, so an unknown one still gets a next step. */
export function remedyFor(
  reason: string,
  stage: string,
  { kind, name, namespace }: Subject,
  { pod = "POD", cluster = name }: Involved = {},
): string {
  const where = namespace ? " -n {namespace}" : "";
  const fallback =
    stage === "pods"
      ? `See more with \`kubectl get events${where}\`.`
      : `Act on the message. See more with \`kubectl describe ${kind.toLowerCase()} {name}${where}\`.`;
  const values: Readonly<Record<string, string>> = {
    namespace: namespace ?? "",
    name: shellQuote(name),
    pod,
    cluster: shellQuote(cluster),
  };
  return ((Object.hasOwn(REMEDIES, reason) && REMEDIES[reason]) || fallback)
    .replace("{askForMachines}", HOW_TO_GET_MACHINES[kind] ?? "ask an admin for a queue that buys machines")
    .replace(
      "{logs}",
      kind === "RayJob"
        ? "slipway rayjob logs {name} -n {namespace}"
        : "kubectl logs -l job-name --prefix -n {namespace}",
    )
    .replace(/\{(\w+)\}/g, (whole, key: string) => values[key] ?? whole);
}
