// Works out each bought machine's state from its Node and its pods, and never from a workload's own status.
import { type ClaimedMachine, isGone, isReleased, type MachineClaim, payerOf } from "../../api/machine-claim.js";
import type { UsageState } from "../../api/machine-usage.js";
import type { GrantReason } from "../../api/reasons.js";
import { DEVICE_CLASS_PREFIX } from "../../api/scheduling.js";
import { gpusIn } from "../../placement/amounts.js";
import { formatDuration } from "../../support/duration.js";
import { startMeter, switchMeter } from "../usage/meter.js";
import type { Clock } from "./clock.js";
import type { NodeShape, NodeState, PodState, Snapshot } from "./snapshot.js";

/**
 * An `unhealthy` machine is within its grace period, and may recover. A `broken` one is past it, or will never join.
 */
export type MachineState = "booting" | "ready" | "unhealthy" | "broken" | "releasing" | "gone";

export interface Reason {
  readonly reason: GrantReason;
  readonly message: string;
}

export interface Machine {
  readonly claim: MachineClaim;
  readonly index: number;
  /** The claim's entry as it is to be stored. The allocator changes this copy. */
  readonly record: ClaimedMachine;
  state: MachineState;
  /** Why it is unhealthy or broken. */
  readonly problem?: Reason | undefined;
  readonly nodeName: string | undefined;
  /** The real Node while that is ready, and else the predicted one. */
  readonly node: NodeShape | undefined;
  /** Every pod on the machine that has not ended. */
  readonly pods: readonly PodState[];
  /** Those of the pods that are its holder's work. */
  readonly work: readonly PodState[];
  readonly busy: boolean;
  /**
   * True if it may be at work although its claim names no Node. A claim that was migrated, adopted or restored from a
   * backup has no status until its backend has been read.
   */
  readonly unobserved: boolean;
}

export interface MachineInputs extends Pick<Snapshot, "settings" | "nodes" | "offers"> {
  readonly clock: Clock;
  readonly podsOn: (node: string) => readonly PodState[];
  readonly endedItems: readonly string[];
}

export function isLive({ state }: Machine): boolean {
  return state !== "releasing" && state !== "gone";
}

export function giveBack(machine: Machine, { reason, message }: Reason, at: string): void {
  const { record } = machine;
  record.release = { reason, message, at };
  if (record.meter && record.meter.state !== "booting") record.meter = switchMeter(record.meter, "idle", at);
  machine.state = "releasing";
}

/** Works out one machine's state, and brings the times and the meter in its record up to date. */
export function assessMachine(claim: MachineClaim, index: number, inputs: MachineInputs): Machine {
  const machine = stateOf(claim, index, inputs);
  const { record } = machine;
  const [payer, now] = [payerOf(record), inputs.clock.timestamp];
  // Machines that an earlier release or InstaScale bought are metered from the moment that they are taken over.
  if (payer && isLive(machine)) {
    const state = usageStateOf(machine);
    record.meter = record.meter ? switchMeter(record.meter, state, now) : startMeter(payer, state, now);
  }
  return machine;
}

function usageStateOf({ state, busy, work, record }: Machine): UsageState {
  if (!busy) return state === "booting" || record.readyAt === undefined ? "booting" : "idle";
  const onGpus = work.filter(({ requests }) => gpusIn(requests) > 0);
  return onGpus.length > 0 && onGpus.every(({ gpusIdle }) => gpusIdle) ? "gpusIdle" : "used";
}

function stateOf(claim: MachineClaim, index: number, inputs: MachineInputs): Machine {
  const { clock, nodes, podsOn, endedItems, settings } = inputs;
  const record = { ...claim.spec.machines[index] };
  const nodeName = claim.status?.machines[index]?.node;
  const real = nodeName === undefined ? undefined : nodes.get(nodeName);
  const pods = (nodeName === undefined ? [] : podsOn(nodeName)).filter(
    ({ activity }) => activity !== "succeeded" && activity !== "failed",
  );
  const work = pods.filter(
    ({ namespace, daemon, pin }) =>
      namespace === record.holder?.owner.namespace && !daemon && !endedItems.includes(pin?.item ?? ""),
  );
  // The Node must be ready, because the pods of a kubelet that has stopped reporting still look as if they run.
  const busy = real?.ready === true && work.some((pod) => isWorking(pod, settings.startTimeout, clock));
  // Only a claim that was migrated or adopted has no predicted Node.
  const existedBefore = record.node !== undefined || claim.spec.offer.node === undefined;
  const unobserved = existedBefore && claim.status?.machines[index] === undefined;
  const facts = { claim, index, record, nodeName, pods, work, busy, unobserved, node: claim.spec.offer.node };
  if (isReleased(claim, index)) return { ...facts, state: isGone(claim, index) ? "gone" : "releasing" };

  const trouble = troubleWith(real, claim, nodeName);
  const now = clock.timestamp;
  if (!trouble && record.node !== nodeName) {
    Object.assign(record, { node: nodeName, readyAt: now, idleSince: undefined, usedAt: undefined });
  }
  if (record.node === undefined || record.node !== nodeName) {
    const problem = unobserved ? undefined : bootProblem(claim, index, inputs);
    if (real?.rejected || real?.interrupted)
      return {
        ...facts,
        state: "broken",
        problem: { reason: "MachineUnhealthy", message: `Node ${nodeName} ${trouble}.` },
      };
    return { ...facts, state: problem && !busy ? "broken" : "booting", problem };
  }

  if (busy && work.some(({ activity }) => activity === "running")) record.usedAt ??= now;
  record.idleSince = busy ? undefined : (record.idleSince ?? now);
  const mustGo = real?.interrupted || real?.rejected;
  const healthy = !trouble || (busy && !mustGo);
  record.unhealthySince = healthy || real?.updating ? undefined : (record.unhealthySince ?? now);
  if (healthy) return { ...facts, state: "ready", node: real && asUsable(real, claim) };

  const problem = { reason: "MachineUnhealthy", message: `Node ${nodeName} ${trouble}.` } as const;
  const failure = claim.status?.machines[index]?.failure;
  const seenAt = Date.parse(record.unhealthySince ?? "");
  const since = real && !real.ready ? Math.min(seenAt, real.since ?? seenAt) : seenAt;
  const grace = Math.min(settings.replaceAfter, settings.provisioningTimeout);
  const over = failure !== undefined || mustGo || (!Number.isNaN(since) && clock.passed(since + grace));
  return { ...facts, state: over ? "broken" : "unhealthy", problem };
}

function isWorking({ activity, at }: PodState, startTimeout: number, clock: Clock): boolean {
  if (activity === "starting") return !clock.passed((at ?? 0) + startTimeout);
  return activity === "running" && (at === undefined || clock.passed(at));
}

function troubleWith(
  node: NodeState | undefined,
  { spec }: MachineClaim,
  name: string | undefined,
): string | undefined {
  if (!node) return name === undefined ? "has not joined" : "was deleted";
  if (node.interrupted) return "is being taken back by the cloud";
  if (node.rejected) return "was marked for replacement by an administrator";
  if (!node.ready) return "is not ready";
  if (node.cordoned) return "is cordoned";
  const missing = spec.resources.find((resource) => !node.allocatable[resource]);
  return missing && `advertises no ${missing}`;
}

/** Why a machine that is not ready yet has failed, if it has. */
function bootProblem(
  claim: MachineClaim,
  index: number,
  { clock, settings, offers, nodes }: MachineInputs,
): Machine["problem"] {
  const { spec, status } = claim;
  const { failure = status?.failure, lostAt, node } = status?.machines[index] ?? {};
  if (failure) return { reason: "MachineFailed", message: failure };
  const replacesOne = lostAt !== undefined && spec.machines[index]?.readyAt !== undefined;
  const source = offers.find((offer) => offer.source === spec.offer.source && offer.type === spec.offer.type);
  if (replacesOne && spec.strategy === "duplicate" && source && source.revision !== spec.offer.revision) {
    return {
      reason: "MachineUnhealthy",
      message: `A machine was lost, and ${source.source} has changed since it was copied.`,
    };
  }
  const allowed = replacesOne ? settings.provisioningTimeout : Date.parse(spec.deadline) - Date.parse(spec.orderedAt);
  if (!clock.elapsed(replacesOne ? lostAt : spec.orderedAt, allowed)) return undefined;
  const state = node === undefined ? status?.message : `Node ${node} ${troubleWith(nodes.get(node), claim, node)}.`;
  const message = `The machines did not all join within ${formatDuration(allowed)}. ${state ?? ""}`.trim();
  return { reason: "ProvisioningTimeout", message };
}

/** The Node for placing pods on: without transient taints, and with the DRA devices, which a Node does not list. */
function asUsable({ labels, taints, allocatable }: NodeState, { spec }: MachineClaim): NodeShape {
  const predicted = spec.offer.node;
  const devices = Object.entries(predicted?.allocatable ?? {}).filter(([name]) => name.startsWith(DEVICE_CLASS_PREFIX));
  // Labels arrive some time after the boot, and a restarting device plugin withdraws its devices for a moment. The
  // prediction fills both gaps.
  const withdrawn = spec.resources.flatMap((name) =>
    allocatable[name] ? [] : [[name, predicted?.allocatable[name] ?? 0]],
  );
  return {
    labels: { ...predicted?.labels, ...labels },
    taints: taints.filter(({ key }) => !/^node\.(cloudprovider\.kubernetes|kubernetes|cluster\.x-k8s)\.io\//.test(key)),
    allocatable: { ...allocatable, ...Object.fromEntries([...devices, ...withdrawn]) },
  };
}
