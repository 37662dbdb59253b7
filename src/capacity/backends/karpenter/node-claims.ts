// Keeps one NodeClaim for each machine of a claim. Karpenter does not replace a lost one, so that is done here.
import { CoreEvents, NODE_TYPE_LABEL, ZONE_LABEL } from "../../../api/core.js";
import {
  CAPACITY_TYPE_LABEL,
  DO_NOT_DISRUPT_ANNOTATION,
  NODE_POOL_LABEL,
  type NodeClaim,
  NodeClaims,
  type NodePool,
  NodePools,
  TERMINATION_TIME_ANNOTATION,
} from "../../../api/karpenter.js";
import { UNASSIGNED_TAINT } from "../../../api/machine-claim.js";
import type { KubeClient } from "../../../kube/client.js";
import { findCondition } from "../../../kube/conditions.js";
import { ifVisible, isRefusal } from "../../../kube/errors.js";
import { isDeleting, type Stored } from "../../../kube/objects.js";
import { formatFieldSelector, withLabels } from "../../../kube/selector.js";
import { timestamp } from "../../../kube/time.js";
import type { Context } from "../../../runtime/index.js";
import type { Claim, Fleet, FleetMachine, Goal } from "../backend.js";
import { claimLabels, isLive, surplusOf } from "../sets/machines.js";
import { capacityTypesOf, poolLabelFor } from "./sources.js";

/** The devices that Karpenter knows its types to have. It launches nothing for a claim that requests any other. */
const KNOWN_DEVICES = ["nvidia.com/gpu", "amd.com/gpu", "aws.amazon.com/neuron", "habana.ai/gaudi"];
/** The reason of a condition that Karpenter has not reconciled yet. */
const UNSEEN = "AwaitingReconciliation";

export async function resizeNodeClaims(claim: Claim, goal: Goal, { client }: Context): Promise<Fleet> {
  const existing = await client.list(NodeClaims, { labelSelector: withLabels(claimLabels(claim)) });
  if (goal.count === 0 && existing.length === 0) return { machines: [], progress: "gone" };
  const surplus = surplusOf(existing, goal);
  for (const nodeClaim of surplus) await client.delete(NodeClaims, nodeClaim);
  if (goal.force) await endDrains(client, existing.filter(isDeleting));

  // Karpenter reports a stock-out by deleting the NodeClaim. A replacement would fail in the same way.
  const staying = existing.filter((nodeClaim) => isLive(nodeClaim) && !surplus.includes(nodeClaim));
  const failed = (claim.status?.machines ?? []).flatMap(({ name = "", node }) =>
    goal.keep.includes(name) && !node && !staying.some(({ metadata }) => metadata.name === name) ? name : [],
  );
  const { created, failure } = await launch(client, claim, goal.count - staying.length - failed.length, existing);
  const machines = [...existing, ...created]
    .filter(({ metadata }) => !failed.includes(metadata.name))
    .map((nodeClaim) => ({
      ...machineOf(nodeClaim, claim),
      deleting: isDeleting(nodeClaim) || surplus.includes(nodeClaim),
    }));
  const stillborn = await Promise.all(failed.map(async (name) => ({ name, failure: await whyDeleted(client, name) })));
  return {
    machines: [...machines, ...stillborn],
    progress: "accepted",
    failure,
    note: staying.map(delayOf).find(Boolean),
  };
}

async function launch(
  client: KubeClient,
  claim: Claim,
  count: number,
  existing: readonly NodeClaim[],
): Promise<{ created: Array<Stored<NodeClaim>>; failure?: string }> {
  const created: Array<Stored<NodeClaim>> = [];
  if (count <= 0) return { created };
  const name = claim.spec.backend.location ?? "";
  const pool = await client.find(NodePools, { name });
  if (!pool) return { created, failure: `NodePool ${name} no longer exists` };
  if (capacityTypesOf(pool, claim.spec.offer.market).length === 0)
    return { created, failure: `NodePool ${name} no longer allows ${claim.spec.offer.market} machines` };
  // New names are derived from the existing ones, so that a repeated write does not make a second machine.
  const used = [...existing.map(({ metadata }) => metadata), ...(claim.status?.machines ?? [])];
  const first = 1 + Math.max(0, ...used.map((one) => Number(one.name?.split("-").at(-1)) || 0));
  try {
    for (let number = first; number < first + count; number++)
      created.push(await client.create(NodeClaims, nodeClaimFor(claim, pool, number)));
  } catch (error) {
    if (!isRefusal(error)) throw error;
    return { created, failure: error.message };
  }
  return { created };
}

function nodeClaimFor(claim: Claim, pool: NodePool, number: number): NodeClaim {
  const { metadata, spec } = pool.spec.template;
  const { type, zone, market } = claim.spec.offer;
  const pinned = Object.entries({
    [NODE_TYPE_LABEL]: [type],
    [CAPACITY_TYPE_LABEL]: capacityTypesOf(pool, market),
    ...(zone && { [ZONE_LABEL]: [zone] }),
  }).map(([key, values]) => ({ key, operator: "In", values }));
  // A requirement with `minValues` demands a choice of several types, but this NodeClaim names exactly one.
  const others = spec.requirements
    .filter(({ key }) => !pinned.some((one) => one.key === key))
    .map(({ minValues: _, ...requirement }) => requirement);
  const devices = claim.spec.resources.filter((name) => KNOWN_DEVICES.includes(name));
  return {
    metadata: {
      name: `${claim.metadata.name}-${number}`,
      labels: { ...metadata?.labels, ...claimLabels(claim), [NODE_POOL_LABEL]: poolLabelFor(pool.metadata.name) },
      annotations: { ...metadata?.annotations, [DO_NOT_DISRUPT_ANNOTATION]: "true" },
    },
    spec: {
      ...spec,
      requirements: [...pinned, ...others],
      resources: { requests: Object.fromEntries(devices.map((name) => [name, "1"])) },
      taints: [...(spec.taints ?? []), UNASSIGNED_TAINT],
      expireAfter: "Never",
    },
  };
}

function machineOf(nodeClaim: NodeClaim, claim: Claim): FleetMachine {
  const { metadata, status } = nodeClaim;
  const { name } = metadata;
  const launched = findCondition(status?.conditions, "Launched");
  // Karpenter would retry a failed launch for five minutes, and provisions nothing else meanwhile, so we fail at once.
  if (launched && launched.status !== "True" && launched.reason !== UNSEEN)
    return { name, failure: `NodeClaim ${name}: ${launched.message || launched.reason}` };
  const joined = claim.status?.machines.some((one) => one.name === name && one.node);
  const node = joined || !hasStartupTaints(nodeClaim) ? status?.nodeName : undefined;
  return { name, ...instanceOf(nodeClaim), node };
}

export function instanceOf({ metadata, status }: NodeClaim): Pick<FleetMachine, "launchedAt" | "terminatedAt"> {
  const launched = findCondition(status?.conditions, "Launched");
  const terminating = findCondition(status?.conditions, "InstanceTerminating");
  return {
    launchedAt: launched?.status === "True" ? (launched.lastTransitionTime ?? metadata.creationTimestamp) : undefined,
    terminatedAt: terminating?.status === "True" ? terminating.lastTransitionTime : undefined,
  };
}

/** A Ready Node that still has its startup taints is not reported yet, or it would seem not to fit its pods. */
function hasStartupTaints({ spec, status }: NodeClaim): boolean {
  const { reason = UNSEEN } = findCondition(status?.conditions, "Initialized") ?? {};
  return Boolean(spec.startupTaints?.length) && [UNSEEN, "NodeNotReady", "StartupTaintsExist"].includes(reason);
}

function delayOf({ metadata: { name }, spec, status }: NodeClaim): Fleet["note"] {
  const initialized = findCondition(status?.conditions, "Initialized");
  if (initialized?.reason === "StartupTaintsExist")
    return { reason: "Booting", message: `NodeClaim ${name}: ${initialized.message}` };
  const message = `NodeClaim ${name} waits for the Karpenter that serves ${spec.nodeClassRef.kind}.`;
  return status?.conditions?.length ? undefined : { reason: "Booting", message };
}

/** Only an Event says why a NodeClaim was deleted. Events of cluster-scoped objects are in the namespace `default`. */
async function whyDeleted(client: KubeClient, name: string): Promise<string> {
  const fieldSelector = formatFieldSelector([
    { path: "involvedObject.name", is: name },
    { path: "type", is: "Warning" },
  ]);
  const event = (await client.list(CoreEvents, { namespace: "default", fieldSelector })).at(-1);
  return event?.message ?? `NodeClaim ${name} was deleted before it had a Node, as when the cloud has no capacity`;
}

async function endDrains(client: KubeClient, draining: readonly NodeClaim[]): Promise<void> {
  const annotations = { [TERMINATION_TIME_ANNOTATION]: timestamp() };
  for (const nodeClaim of draining) {
    if (Date.parse(nodeClaim.metadata.annotations?.[TERMINATION_TIME_ANNOTATION] ?? "") <= Date.now()) continue;
    await ifVisible(client.patch(NodeClaims, nodeClaim, { metadata: { annotations } }));
  }
}
