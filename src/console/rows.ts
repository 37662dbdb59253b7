// Pure: from a snapshot to what the page shows.
import type { IngressExtension } from "../api/ingress-extension.js";
import { type Chain, chainsOf } from "../explain/chains.js";
import { withLeaseChecked } from "../explain/operator-health.js";
import { explainAccount, explainKfDef, explainNuma } from "../explain/platform.js";
import { type CollectionName, lacking, type Snapshot } from "../explain/snapshot.js";
import type { Explanation } from "../explain/types.js";
import { explainChain } from "../explain/workload.js";
import { keyOf } from "../kube/objects.js";
import { zonesOf } from "../numa/client.js";
import { queueEntries } from "../queue/client.js";
import { admissionVerdict, isV1beta2, kueueVerdict } from "../ray/client.js";
import { messageOf } from "../support/errors.js";
import type { Catalog } from "./catalogs.js";
import { moneyRows } from "./money.js";
import type { Status, Tables, WorkloadRow } from "./protocol.js";

export interface Context {
  readonly now: number;
  readonly namespace: string | undefined;
  readonly ingress: IngressExtension;
  /** By the key of their Account. */
  readonly catalogs: ReadonlyMap<string, Catalog>;
}

export function tablesOf(snapshot: Snapshot, context: Context): Tables {
  const checked = (explanation: Explanation): Explanation => withLeaseChecked(explanation, snapshot, context.now);
  const order = queueOrder(snapshot);
  const workloads = chainsOf(snapshot).map((chain) => workloadRow(chain, snapshot, order, context));
  const { machines, types, costs, limits } = moneyRows(snapshot, context.namespace, context.now);
  const accounts = (snapshot.accounts ?? []).map((account) => ({
    ...checked(explainAccount(account, snapshot)),
    ...(context.catalogs.get(keyOf(account)) ?? { models: [] }),
  }));
  return {
    // The time of creation tells a workload from a later one of the same name.
    workloads: keyed(workloads, (row) => [keyOf(row), row.kind, row.root.name, row.createdAt].join("/")),
    machines: keyed(machines, ({ claim, node, phase }, at) => `${claim}/${node ?? `${phase}/${at}`}`),
    types: keyed(types, ({ type, market, pricePerHour }) => [type, market, pricePerHour].join("/")),
    costs: keyed(costs, ({ day, namespace }) => `${day}/${namespace}`),
    limits: keyed(limits, ({ scope, measure }) => `${scope}/${measure}`),
    nodes: keyed((snapshot.topologies ?? []).map(zonesOf), ({ node }) => node),
    numaOperators: keyed(
      (snapshot.numaOperators ?? []).map((it) => checked(explainNuma(it, snapshot))),
      keyOf,
    ),
    accounts: keyed(accounts, (account) => keyOf(account)),
    kfDefs: keyed(
      (snapshot.kfDefs ?? []).map((it) => checked(explainKfDef(it, snapshot))),
      keyOf,
    ),
  };
}

function workloadRow(
  chain: Chain,
  snapshot: Snapshot,
  order: ReadonlyMap<string, number>,
  { ingress, now }: Context,
): WorkloadRow {
  const { kind = "", apiVersion = "", metadata } = chain.root;
  const root = { resource: `${kind.toLowerCase()}.${apiVersion.split("/")[0]}`, name: metadata.name };
  try {
    const explanation = withLeaseChecked(explainChain(chain, snapshot, { ingress }), snapshot, now);
    const waits = explanation.state === "Waiting" && isQueued(chain);
    return {
      ...explanation,
      root,
      waits: waits ? { order: chain.wrapper && order.get(keyOf(chain.wrapper)) } : undefined,
    };
  } catch (error) {
    // A wrapper may hold any JSON, and one tenant's must not blank the page for all.
    const remedy = "Check the object against its schema.";
    const blocker = { stage: "queue", reason: "Unreadable", message: messageOf(error), remedy };
    return { ...chain.subjects[0], state: "Failed", stages: [], unseen: [], blocker, root };
  }
}

function isQueued({ wrapper, workload, rayJob, cluster, observed }: Chain): boolean {
  return Boolean(
    admissionVerdict(rayJob ?? cluster, wrapper, observed.workloads) ?? (workload && kueueVerdict(workload)),
  );
}

/** Each wrapper's line in `slipway queue list`. */
function queueOrder({ wrappers = [], queueReports = [] }: Snapshot): Map<string, number> {
  const own = wrappers.flatMap((wrapper) => (isV1beta2(wrapper) ? [] : [wrapper]));
  return new Map(queueEntries(own, queueReports).map((entry, line) => [keyOf(entry), line]));
}

function keyed<T>(rows: readonly T[], key: (row: T, index: number) => string): Record<string, T> {
  return Object.fromEntries(rows.map((row, index) => [key(row, index), row]));
}

export function gapsOf(snapshot: Snapshot): Status["gaps"] {
  const of = (...names: CollectionName[]): Status["gaps"]["queue"] => ({
    forbidden: lacking(snapshot, "forbidden", names),
    // Few clusters serve every kind of workload, so missing kinds are reported only if a view has none at all.
    missing: names.every((name) => snapshot.gaps[name] === "missing") ? lacking(snapshot, "missing", names) : [],
  });
  return {
    queue: of("wrappers", "workloads"),
    workloads: of("wrappers", "workloads", "clusters", "rayJobs", "pods"),
    ray: of("clusters"),
    machines: of(snapshot.claims ? "claims" : "machineReports"),
    cost: of(snapshot.usagePages ? "usagePages" : "machineReports"),
    numa: of("topologies"),
    nim: of("accounts"),
    mesh: of("kfDefs", "trackers"),
  };
}
