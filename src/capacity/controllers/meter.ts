import { MachineDeployments } from "../../api/cluster-api.js";
import { MACHINE_API_NAMESPACE, MachineSets } from "../../api/machine-api.js";
import { claimNameOf, isGone, MachineClaims } from "../../api/machine-claim.js";
import { isDeleting, type KubeObject } from "../../kube/objects.js";
import { type CacheReader, type Context, type Controller, defineLoop, view } from "../../runtime/index.js";
import { whenAborted } from "../../support/async.js";
import { groupBy, sum } from "../../support/collections.js";
import { NodeView } from "../views.js";

const labelNames = ["namespace", "type"] as const;
const SECONDS = { name: "slipway_machine_seconds_total", help: "Time for which machines were held.", labelNames };
const HELD = { name: "slipway_machines_held", help: "Machines that count against the limits.", labelNames };
const UNOWNED = { name: "slipway_machines_unowned", help: "Machines marked as bought that no claim records." };
const OVERDUE = { name: "slipway_machine_releases_overdue", help: "Claims whose machines should be gone by now." };

function keep({
  metadata,
  spec,
}: KubeObject & { spec: { replicas?: number } }): { claim: string; replicas: number } | undefined {
  const claim = claimNameOf(metadata.labels);
  return claim ? { claim, replicas: spec.replicas ?? 1 } : undefined;
}
const COPIES = [view(MachineSets, { namespace: MACHINE_API_NAMESPACE, keep }), view(MachineDeployments, { keep })];

/** Counts what machines cost, and those that nobody answers for. */
export function meterController(clock: () => number): Controller {
  let held: Array<{ namespace: string; type: string }> = [];
  let since = clock();
  const tick = ({ cache, metrics }: Context): void => {
    const now = clock();
    for (const labels of held) metrics.counter(SECONDS).inc(labels, Math.max(0, now - since) / 1000);
    since = now;
    held = cache
      .list(MachineClaims)
      .flatMap((claim) =>
        claim.spec.machines.flatMap(({ holder }, index) =>
          isGone(claim, index) ? [] : { namespace: holder?.owner.namespace ?? "", type: claim.spec.offer.type },
        ),
      );
  };
  const sample = (context: Context): void => {
    const { cache, metrics } = context;
    tick(context);
    metrics.gauge(HELD).reset();
    for (const labels of held) metrics.gauge(HELD).inc(labels);
    metrics.gauge(UNOWNED).set(unownedMachines(cache));
    metrics
      .gauge(OVERDUE)
      .set(cache.list(MachineClaims).filter(({ status }) => status?.reason === "ReleaseOverdue").length);
  };
  return defineLoop({
    name: "machine-meter",
    watches: [MachineClaims],
    reads: [NodeView, ...COPIES],
    optional: COPIES,
    run: async (context) => tick(context),
    async background(context): Promise<void> {
      const stop = context.metrics.onScrape(() => sample(context));
      await whenAborted(context.signal);
      stop();
    },
  });
}

function unownedMachines(cache: CacheReader): number {
  const nodes = groupBy(cache.list(NodeView), ({ labels }) => claimNameOf(labels));
  const counts = new Map([...nodes].map(([claim, members]) => [claim, members.length]));
  for (const { claim, replicas } of COPIES.flatMap((copies) => cache.list(copies)).filter((set) => !isDeleting(set))) {
    counts.set(claim, Math.max(counts.get(claim) ?? 0, replicas));
  }
  return sum([...counts].map(([claim, count]) => (claim === undefined || cache.get(MachineClaims, claim) ? 0 : count)));
}
