// Pure: from a world to what the page shows.
import type { IngressExtension } from "../api/ingress-extension.js";
import { type Chain, chainsOf } from "../explain/chains.js";
import { withLeaseChecked } from "../explain/operator-health.js";
import { explainAccount, explainKfDef, explainNuma } from "../explain/platform.js";
import type { Explanation } from "../explain/types.js";
import { explainChain } from "../explain/workload.js";
import { type CollectionName, lacking, type World } from "../explain/world.js";
import { keyOf } from "../kube/objects.js";
import { zonesOf } from "../numa/client.js";
import { reportedRank } from "../placement/order.js";
import { admissionVerdict, isV1beta2, kueueVerdict } from "../ray/client.js";
import { messageOf } from "../support/errors.js";
import type { Catalog } from "./catalogs.js";
import type { Holding, Status, Tables, WorkloadRow } from "./protocol.js";

export interface Context {
  readonly now: number;
  readonly namespace: string | undefined;
  readonly ingress: IngressExtension;
  /** By the key of their Account. */
  readonly catalogs: ReadonlyMap<string, Catalog>;
  readonly earlierHoldings: Tables["holdings"];
}

const MAX_PAST_HOLDINGS = 1000;

export function tablesOf(world: World, context: Context): Tables {
  const checked = (explanation: Explanation): Explanation => withLeaseChecked(explanation, world, context.now);
  const workloads = chainsOf(world).map((chain) => workloadRow(chain, world, context));
  const accounts = (world.accounts ?? []).map((account) => ({
    ...checked(explainAccount(account, world)),
    ...(context.catalogs.get(keyOf(account)) ?? { models: [] }),
  }));
  return {
    workloads: keyed(workloads, (row) => `${keyOf(row)}/${row.kind}/${row.root.name}`),
    holdings: withHistory(heldNow(world, workloads, context.namespace), context),
    nodes: keyed((world.topologies ?? []).map(zonesOf), ({ node }) => node),
    numaOperators: keyed(
      (world.numaOperators ?? []).map((it) => checked(explainNuma(it, world))),
      keyOf,
    ),
    accounts: keyed(accounts, keyOf),
    kfDefs: keyed(
      (world.kfDefs ?? []).map((it) => checked(explainKfDef(it, world))),
      keyOf,
    ),
  };
}

function workloadRow(chain: Chain, world: World, { ingress, now }: Context): WorkloadRow {
  const { kind = "", apiVersion = "", metadata } = chain.root;
  const root = { resource: `${kind.toLowerCase()}.${apiVersion.split("/")[0]}`, name: metadata.name };
  try {
    const explanation = withLeaseChecked(explainChain(chain, world, { ingress }), world, now);
    return { ...explanation, root, priority: explanation.state === "Waiting" ? priorityInQueue(chain) : undefined };
  } catch (error) {
    // A wrapper may hold any JSON, and one tenant's must not blank the page for all.
    const remedy = "Check the object against its schema.";
    const blocker = { stage: "queue", reason: "Unreadable", message: messageOf(error), remedy };
    return { ...chain.subjects[0], state: "Failed", stages: [], unseen: [], blocker, root };
  }
}

function priorityInQueue({ wrapper, workload, rayJob, cluster, observed }: Chain): number | undefined {
  const held = admissionVerdict(rayJob ?? cluster, wrapper, observed.workloads) ?? (workload && kueueVerdict(workload));
  if (!held) return undefined;
  return wrapper && !isV1beta2(wrapper) ? reportedRank(wrapper).priority : (workload?.spec.priority ?? 0);
}

/** From the ledger if the caller may read it, else from what the workloads say of themselves. */
function heldNow({ grants }: World, workloads: readonly WorkloadRow[], only: string | undefined): Holding[] {
  if (!grants) {
    return workloads.flatMap(({ namespace = "", root: { name }, machines }) =>
      machines ? { namespace, name, pools: machines.pools, from: Date.parse(machines.heldSince) } : [],
    );
  }
  return grants.flatMap(({ spec: { owner }, status: { heldSince, machines = [] } = {} }) => {
    if (!heldSince || (only !== undefined && owner.namespace !== only)) return [];
    const pools = machines.map(({ type, count }) => ({ type, count }));
    return { namespace: owner.namespace, name: owner.name, pools, from: Date.parse(heldSince) };
  });
}

/** The cluster forgets a grant once its machines are back, so the past is what this process has seen. */
function withHistory(held: readonly Holding[], { earlierHoldings, now }: Context): Tables["holdings"] {
  const current = keyed(held, (holding) => `${keyOf(holding)}/${holding.from}`);
  const past = Object.entries(earlierHoldings)
    .filter(([key]) => !current[key])
    .map(([key, holding]) => [key, { ...holding, to: holding.to ?? now }] as const)
    .sort(([, a], [, b]) => b.to - a.to);
  return { ...Object.fromEntries(past.slice(0, MAX_PAST_HOLDINGS)), ...current };
}

function keyed<T>(rows: readonly T[], key: (row: T) => string): Record<string, T> {
  return Object.fromEntries(rows.map((row) => [key(row), row]));
}

export function gapsOf(world: World): Status["gaps"] {
  const of = (...names: CollectionName[]): Status["gaps"]["queue"] => ({
    forbidden: lacking(world, "forbidden", names),
    // Few clusters serve every kind of workload. It is news only if a view has none.
    missing: names.every((name) => world.gaps[name] === "missing") ? lacking(world, "missing", names) : [],
  });
  return {
    queue: of("wrappers", "workloads"),
    workloads: of("wrappers", "workloads", "clusters", "rayJobs", "pods"),
    ray: of("clusters"),
    machines: world.grants ? of("grants") : of("wrappers", "workloads"),
    numa: of("topologies"),
    nim: of("accounts"),
    mesh: of("kfDefs", "trackers"),
  };
}
