import { currentStatus, isHolding, MachineGrants, OWNER_LABEL, POOL_LABEL } from "../api/machine-grant.js";
import { isDeleting } from "../kube/objects.js";
import { type CacheReader, type Context, type Controller, defineLoop } from "../runtime/index.js";
import { whenAborted } from "../support/async.js";
import { groupBy, sum } from "../support/collections.js";
import { grantedNodes, MachineDeploymentView, MachineSetView, NodeView } from "./views.js";

const labelNames = ["namespace", "type"] as const;
const SECONDS = { name: "slipway_machine_seconds_total", help: "Time for which machines were held.", labelNames };
const HELD = { name: "slipway_machines_held", help: "Machines that count against the limits.", labelNames };
const UNOWNED = { name: "slipway_machines_unowned", help: "Machines marked as granted that no grant holds." };
const OVERDUE = { name: "slipway_machine_releases_overdue", help: "Grants whose machines should be gone by now." };

/** Counts what machines cost, and those that nobody answers for. */
export function meterController(): Controller {
  let held: Array<{ labels: { namespace: string; type: string }; count: number }> = [];
  let since = performance.now();
  const tick = ({ cache, metrics }: Context): void => {
    const now = performance.now();
    for (const { labels, count } of held) metrics.counter(SECONDS).inc(labels, (count * (now - since)) / 1000);
    since = now;
    held = cache
      .list(MachineGrants)
      .filter(isHolding)
      .flatMap(({ spec }) =>
        spec.pools.map(({ type, count }) => ({ labels: { namespace: spec.owner.namespace, type }, count })),
      );
  };
  const sample = (context: Context): void => {
    const { cache, metrics } = context;
    tick(context);
    metrics.gauge(HELD).reset();
    for (const { labels, count } of held) metrics.gauge(HELD).inc(labels, count);
    metrics.gauge(UNOWNED).set(unownedMachines(cache));
    metrics
      .gauge(OVERDUE)
      .set(cache.list(MachineGrants).filter((grant) => currentStatus(grant)?.reason === "ReleaseOverdue").length);
  };
  return defineLoop({
    name: "machine-meter",
    watches: [MachineGrants],
    reads: [NodeView, MachineSetView, MachineDeploymentView],
    optional: [MachineSetView, MachineDeploymentView],
    run: async (context) => tick(context),
    async background(context): Promise<void> {
      const stop = context.metrics.onScrape(() => sample(context));
      await whenAborted(context.signal);
      stop();
    },
  });
}

function unownedMachines(cache: CacheReader): number {
  const granted = new Set(
    cache
      .list(MachineGrants)
      .filter(isHolding)
      .flatMap(({ spec }) => spec.pools.map(({ id }) => id)),
  );
  const nodes = groupBy(cache.lookup(grantedNodes, "granted"), ({ metadata }) => metadata.labels?.[POOL_LABEL] ?? "");
  const counts = new Map([...nodes].map(([id, members]) => [id, members.length]));
  for (const set of [...cache.list(MachineSetView), ...cache.list(MachineDeploymentView)]) {
    const { [OWNER_LABEL]: owner, [POOL_LABEL]: id = "" } = set.metadata.labels ?? {};
    if (owner && !isDeleting(set)) counts.set(id, Math.max(counts.get(id) ?? 0, set.spec.replicas ?? 1));
  }
  return sum([...counts].map(([id, count]) => (granted.has(id) ? 0 : count)));
}
