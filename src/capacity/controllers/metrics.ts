// The fleet's metrics. Time and money are read from the same meters as the cost record.
import { MachineDeployments } from "../../api/cluster-api.js";
import { MACHINE_API_NAMESPACE, MachineSets } from "../../api/machine-api.js";
import { claimNameOf, type MachineClaim, MachineClaims, payerOf } from "../../api/machine-claim.js";
import { USAGE_STATES } from "../../api/machine-usage.js";
import { isDeleting, type KubeObject } from "../../kube/objects.js";
import { type CacheReader, type Context, type Controller, defineLoop, view } from "../../runtime/index.js";
import { whenAborted } from "../../support/async.js";
import { groupBy, sum } from "../../support/collections.js";
import { fleetOf } from "../fleet.js";
import { BUDGET_MEASURES } from "../plan/budget.js";
import { Limits, rulesFor } from "../plan/limits.js";
import type { CapacitySettings } from "../settings.js";
import { spendingOf } from "../usage/cost.js";
import { chargedNow } from "../usage/instances.js";
import { PageView, recordedTotals, unrecordedUsage } from "../usage/ledger.js";
import { NamespaceView, NodeView } from "../views.js";

const own = ["namespace", "type"] as const;
const metric = <Label extends string>(
  name: string,
  help: string,
  labelNames: readonly Label[] = [],
): { name: string; help: string; labelNames: readonly Label[] } => ({ name: `slipway_${name}`, help, labelNames });

const SECONDS = metric("machine_seconds_total", "Time for which machines were held.", own);
const STATE_SECONDS = metric("machine_state_seconds_total", "That time, by what they did.", [...own, "state"]);
const COST = metric("machine_cost_total", "What that time cost, where the price was known.", [...own, "state"]);
const BOOT = metric("machine_boot_seconds", "Time from the order until the Node was ready.", ["type"]);
const FAILURES = metric("machine_purchase_failures_total", "Machines that never became ready.", [...own, "reason"]);
const HELD = metric("machines_held", "Machines that count against the limits.", own);
const GPUS = metric("gpus_held", "The GPUs in those machines.", own);
const PHASES = metric("machines", "Those machines, by phase.", [...own, "phase"]);
const LONGEST = metric("machine_phase_longest_seconds", "The longest that one has been in it.", ["namespace", "phase"]);
const LIMIT = metric("capacity_limit", "Each limit and budget.", ["scope", "measure"]);
const USED = metric("capacity_used", "The use against it.", ["scope", "measure"]);
const UNOWNED = metric("machines_unowned", "Machines marked as bought that no claim records.");
const OVERDUE = metric("machine_releases_overdue", "Claims whose machines should be gone by now.");
const BOOT_BUCKETS = [30, 60, 120, 180, 300, 450, 600, 900, 1800];

function keep({
  metadata,
  spec,
}: KubeObject & { spec: { replicas?: number } }): { claim: string; replicas: number } | undefined {
  const claim = claimNameOf(metadata.labels);
  return claim ? { claim, replicas: spec.replicas ?? 1 } : undefined;
}
const COPIES = [view(MachineSets, { namespace: MACHINE_API_NAMESPACE, keep }), view(MachineDeployments, { keep })];

export function metricsController(settings: () => CapacitySettings): Controller {
  let before: Map<string, MachineClaim> | undefined;
  let since = 0;
  const tick = (context: Context): void => {
    const [now, claims] = [context.now(), context.cache.list(MachineClaims)];
    for (const claim of before?.values() ?? []) countTime(claim, Math.max(0, now - since) / 1000, context);
    for (const claim of before ? claims : []) countBoots(before?.get(claim.metadata.uid), claim, context);
    [before, since] = [new Map(claims.map((claim) => [claim.metadata.uid, claim])), now];
  };
  return defineLoop({
    name: "machine-metrics",
    watches: [MachineClaims],
    reads: [NodeView, NamespaceView, PageView, ...COPIES],
    optional: COPIES,
    run: async (context) => tick(context),
    async background(context): Promise<void> {
      const stop = context.metrics.onScrape(() => {
        tick(context);
        sampleFleet(context, context.now());
        sampleLimits(settings(), context, context.now());
      });
      await whenAborted(context.signal);
      stop();
    },
  });
}

function countTime(claim: MachineClaim, seconds: number, { metrics }: Context): void {
  const { type, price } = claim.spec.offer;
  for (const [index, machine] of claim.spec.machines.entries()) {
    const labels = { namespace: payerOf(machine)?.namespace ?? "", type };
    const charged = chargedNow(machine.meter?.state ?? USAGE_STATES[0], claim.status?.machines[index]) ?? {};
    for (const [state, instances = 0] of Object.entries(charged)) {
      metrics.counter(SECONDS).inc(labels, instances * seconds);
      metrics.counter(STATE_SECONDS).inc({ ...labels, state }, instances * seconds);
      if (price) metrics.counter(COST).inc({ ...labels, state }, (instances * seconds * price.perHour) / 3600);
    }
  }
}

function countBoots(before: MachineClaim | undefined, { spec }: MachineClaim, { metrics }: Context): void {
  const { type } = spec.offer;
  for (const [index, machine] of spec.machines.entries()) {
    const { readyAt, release } = machine;
    const was = before?.spec.machines[index];
    const labels = { namespace: payerOf(machine)?.namespace ?? "", type };
    // These series start at zero, because Prometheus sees no increase in one that first appears with a higher value.
    for (const reason of ["MachineFailed", "ProvisioningTimeout"]) {
      const failed = !readyAt && !was?.release && release?.reason === reason;
      metrics.counter(FAILURES).inc({ ...labels, reason }, Number(failed));
    }
    if (readyAt && was && !was.readyAt && spec.offer.node)
      metrics.seconds(BOOT, BOOT_BUCKETS).observe({ type }, (Date.parse(readyAt) - Date.parse(spec.orderedAt)) / 1000);
  }
}

function sampleFleet({ cache, metrics }: Context, now: number): void {
  const claims = cache.list(MachineClaims);
  for (const gauge of [HELD, GPUS, PHASES, LONGEST]) metrics.gauge<string>(gauge).reset();
  const fleet = fleetOf(claims);
  for (const { owner, type, gpus, phase } of fleet) {
    const labels = { namespace: owner.namespace, type };
    metrics.gauge(HELD).inc(labels);
    metrics.gauge(GPUS).inc(labels, gpus);
    metrics.gauge(PHASES).inc({ ...labels, phase });
  }
  for (const { owner, phase, phaseSince } of fleet.sort((a, b) => b.phaseSince.localeCompare(a.phaseSince)))
    metrics.gauge(LONGEST).set({ namespace: owner.namespace, phase }, (now - Date.parse(phaseSince)) / 1000);
  metrics.gauge(UNOWNED).set(unownedMachines(cache));
  metrics.gauge(OVERDUE).set(claims.filter(({ status }) => status?.reason === "ReleaseOverdue").length);
}

function sampleLimits(settings: CapacitySettings, { cache, metrics }: Context, now: number): void {
  for (const gauge of [LIMIT, USED]) metrics.gauge(gauge).reset();
  const set = ({ limit, used, ...labels }: { scope: string; measure: string; limit: number; used: number }): void => {
    metrics.gauge(LIMIT).set(labels, limit);
    metrics.gauge(USED).set(labels, used);
  };
  const namespaces = new Map(cache.list(NamespaceView).map((one) => [one.metadata.name, one]));
  const limits = new Limits({ settings, claims: cache.list(MachineClaims), namespaces });
  const unrecorded = unrecordedUsage(cache);
  for (const use of limits.use()) set(use);
  // Namespaces that have never had a machine would only add series that stay at zero.
  for (const namespace of new Set([...unrecorded.keys(), ...cache.list(PageView).map((page) => page.namespace)])) {
    for (const use of limits.use(namespace)) set(use);
    const { budget } = rulesFor(settings, namespace);
    if (!budget) continue;
    const spending = spendingOf([...recordedTotals(cache, namespace), ...(unrecorded.get(namespace) ?? [])], now);
    for (const measure of BUDGET_MEASURES) {
      const limit = budget[measure];
      if (limit !== undefined) set({ scope: `namespace/${namespace}`, measure, limit, used: spending[measure].spent });
    }
  }
}

function unownedMachines(cache: CacheReader): number {
  const nodes = groupBy(cache.list(NodeView), ({ labels }) => claimNameOf(labels));
  const counts = new Map([...nodes].map(([claim, members]) => [claim, members.length]));
  for (const { claim, replicas } of COPIES.flatMap((copies) => cache.list(copies)).filter((set) => !isDeleting(set))) {
    counts.set(claim, Math.max(counts.get(claim) ?? 0, replicas));
  }
  return sum([...counts].map(([claim, count]) => (claim === undefined || cache.get(MachineClaims, claim) ? 0 : count)));
}
