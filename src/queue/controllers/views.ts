// The cached views of the queue. It caches every Node and pod, so they keep as few fields as they can.
import { ValidatingWebhookConfigurations, webhookConfigurationName } from "../../api/admission.js";
import { type AppWrapper, AppWrappers, MARKET_ANNOTATION, WRAPPER_LABEL } from "../../api/appwrapper.js";
import { Nodes } from "../../api/core.js";
import { grantSummary } from "../../api/grant-summary.js";
import { REVIEWED_ANNOTATION } from "../../api/labels.js";
import { grantName, type MachineGrant, MachineGrants } from "../../api/machine-grant.js";
import { hasEnded, type Pod, Pods } from "../../api/pod.js";
import { identityOf } from "../../api/reasons.js";
import { NodeResourceTopologies } from "../../api/topology.js";
import type { Condition } from "../../kube/conditions.js";
import { controllerOf, type KubeObject, keyOf, type Stored } from "../../kube/objects.js";
import { nodeFacts } from "../../placement/node-fit.js";
import { sharedRequests } from "../../placement/pod-request.js";
import { decidesAdmission, topologyOf } from "../../placement/topology.js";
import { exclusiveCpuOf, type Resident } from "../../placement/zone-room.js";
import { type CacheReader, index, type View, view } from "../../runtime/index.js";
import { ACCESS_CHECK_NAME } from "../access-check.js";
import { DISPATCH_LABEL, dispatchId } from "./items.js";

/**
 * A key that exists only in the cache: why a wrapper may not buy machines. The rest of its grant summary is dropped,
 * since changes to it would start needless passes.
 */
export const PURCHASE_WAIT = "purchase-wait";
/** The reasons that may become a metric's label. A tenant can write a summary, so others are ignored. */
const PURCHASE_WAITS = ["MachineLimit", "GpuLimit", "BehindOthers", "PurchasesPaused", "BudgetSpent"];

function purchaseWaitOf(wrapper: Pick<AppWrapper, "metadata">): string {
  const { phase, reason = "" } = grantSummary(wrapper) ?? {};
  return phase === "Waiting" && PURCHASE_WAITS.includes(reason) ? reason : "";
}

export type Wrapper = Stored<AppWrapper>;

export const Wrappers: View<AppWrapper> = view(AppWrappers, {
  pageSize: 100,
  keep: ({ metadata, spec, status }) => ({
    metadata: {
      labels: metadata.labels,
      finalizers: metadata.finalizers,
      annotations: {
        ...Object.fromEntries(
          [REVIEWED_ANNOTATION, MARKET_ANNOTATION].map((key) => [key, metadata.annotations?.[key] ?? ""]),
        ),
        [PURCHASE_WAIT]: purchaseWaitOf({ metadata }),
      },
    },
    spec,
    status,
  }),
});

export const NodeView = view(Nodes, { pageSize: 200, keep: nodeFacts });

export const Topologies = view(NodeResourceTopologies, {
  pageSize: 200,
  keep: (published) => {
    const topology = topologyOf(published);
    return decidesAdmission(topology) ? topology : undefined;
  },
});

export interface PodFacts extends Resident {
  readonly node: string | undefined;
  readonly ended: boolean;
  /** To save memory it is left out if it is 0, as `daemon` is if it is false. */
  readonly priority?: number;
  readonly daemon?: boolean;
  /** Only for a pod of a wrapper. */
  readonly member?: {
    readonly wrapper: string;
    readonly dispatch: string | undefined;
    readonly phase: string;
    readonly unschedulable: Condition | undefined;
  };
}

export const PodView = view(Pods, { pageSize: 200, keep: podFacts });
export const podsByNode = index(PodView, ({ node, ended }) => [ended ? undefined : node]);
const podsByWrapper = index(PodView, ({ member }) => [member?.wrapper]);

export const AccessChecks = view(ValidatingWebhookConfigurations, {
  fields: [{ path: "metadata.name", is: webhookConfigurationName("queue") }],
  keep: ({ webhooks }) =>
    webhooks?.some(({ name, failurePolicy }) => name === ACCESS_CHECK_NAME && failurePolicy === "Fail")
      ? {}
      : undefined,
});

export function grantOf(cache: CacheReader, wrapper: Wrapper): Stored<MachineGrant> | undefined {
  return cache.get(MachineGrants, grantName(identityOf(wrapper)));
}

/** The pods of the current dispatch, and not those left over from an earlier one or an earlier wrapper of this name. */
export function podsOf(cache: CacheReader, wrapper: Wrapper): Array<PodFacts & KubeObject> {
  const pods = cache.lookup(podsByWrapper, keyOf(wrapper));
  const current = pods.length > 0 ? dispatchId(wrapper) : undefined;
  return pods.filter(({ member }) => (member?.dispatch ?? current) === current);
}

/** Whether pods of an earlier dispatch are still stopping. Those on a node that is down may never, and do not count. */
export function hasEarlierPods(cache: CacheReader, wrapper: Wrapper): boolean {
  return cache
    .lookup(podsByWrapper, keyOf(wrapper))
    .some(({ ended, node }) => !ended && node !== undefined && cache.get(NodeView, node)?.usable);
}

function podFacts(pod: Pod): PodFacts | undefined {
  const { labels, namespace } = pod.metadata;
  const name = labels?.[WRAPPER_LABEL];
  const ended = hasEnded(pod);
  if (!name && (ended || !pod.spec.nodeName)) return undefined;
  const facts = {
    node: pod.spec.nodeName,
    requests: sharedRequests(pod.spec),
    exclusiveCpu: exclusiveCpuOf(pod),
    ended,
    ...(pod.spec.priority && { priority: pod.spec.priority }),
    ...(["DaemonSet", "Node"].includes(controllerOf(pod)?.kind ?? "") && { daemon: true }),
  };
  if (!name) return facts;
  const member = {
    wrapper: keyOf({ name, namespace }),
    dispatch: labels[DISPATCH_LABEL],
    phase: pod.status?.phase ?? "Pending",
    // A pod with a nominated node is not stuck: it only waits for the pods that it has preempted to stop.
    unschedulable: pod.status?.nominatedNodeName
      ? undefined
      : pod.status?.conditions?.find(({ type, status }) => type === "PodScheduled" && status === "False"),
  };
  return { ...facts, member };
}
