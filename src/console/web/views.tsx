import type { ComponentChildren, VNode } from "preact";
import type { Explanation } from "../../explain/types.js";
import { sum } from "../../support/collections.js";
import type { Tables, ViewName } from "../protocol.js";
import { Cost } from "./cost.js";
import { Fleet } from "./fleet.js";
import { Account } from "./nim.js";
import { Nodes } from "./numa.js";
import { Timeline } from "./timeline.js";
import { Queue, queueIn, Workloads, workloadsIn } from "./workloads.js";

export interface View {
  readonly name: ViewName;
  readonly title: string;
  readonly summary: string;
  readonly count: number;
  /** Undefined if there is nothing to show. */
  readonly content: ComponentChildren;
  readonly empty: { readonly title: string; readonly label: string; readonly command: string };
}

function timelines(explanations: readonly Explanation[]): VNode {
  return (
    <div class="grid">
      {explanations.map((it) => (
        <Timeline key={`${it.namespace}/${it.name}`} of={it} />
      ))}
    </div>
  );
}

export function viewsOf(tables: Tables): [View, ...View[]] {
  const workloads = workloadsIn(tables);
  const [queue, clusters] = [queueIn(workloads), workloads.filter(({ kind }) => kind === "RayCluster")];
  const [machines, nodes] = [Object.values(tables.machines), Object.values(tables.nodes)];
  const [accounts, kfDefs] = [Object.values(tables.accounts), Object.values(tables.kfDefs)];
  const numaOperators = Object.values(tables.numaOperators);
  const listing = (entries: typeof workloads, List = Workloads): Pick<View, "count" | "content"> => ({
    count: entries.length,
    content: entries.length > 0 && <List entries={entries} all={workloads} />,
  });
  const startRay = { label: "Start a Ray cluster", command: "slipway ray up demo --workers 2 --wait" };
  return [
    {
      name: "workloads",
      title: "Workloads",
      summary: "Where each one stands, and how long each stage took.",
      ...listing(workloads),
      empty: { title: "No workloads yet", ...startRay },
    },
    {
      name: "queue",
      title: "Queue",
      summary: "What has not been let through yet, in the order of its turns.",
      ...listing(queue, Queue),
      empty: { title: "Nothing waits", label: "List all AppWrappers", command: "slipway queue list" },
    },
    {
      name: "ray",
      title: "Ray clusters",
      summary: "Running, and still waiting in a wrapper.",
      ...listing(clusters),
      empty: { title: "No Ray clusters", ...startRay },
    },
    {
      name: "machines",
      title: "Fleet",
      summary: "The machines that were bought, those that do no work first, and what else is on offer.",
      count: sum(machines.map(({ count }) => count)),
      content: machines.length + Object.keys(tables.types).length > 0 && <Fleet tables={tables} />,
      empty: {
        title: "No machines are held",
        label: "Ask for a cluster on machines of its own",
        command: "slipway ray up demo --workers 2 --gpus 1 --machine-types auto",
      },
    },
    {
      name: "cost",
      title: "Cost",
      summary: "What machines have cost, ended work included, from the cluster's own record.",
      count: 0,
      content: Object.keys(tables.costs).length > 0 && <Cost tables={tables} />,
      empty: {
        title: "No machines were used in the last month",
        label: "See what they would cost",
        command: "slipway machines types",
      },
    },
    {
      name: "numa",
      title: "NUMA zones",
      summary: "What is free in each zone of each node.",
      count: nodes.length,
      content: nodes.length + numaOperators.length > 0 && (
        <div class="split">
          {nodes.length > 0 && <Nodes nodes={nodes.toSorted((a, b) => a.node.localeCompare(b.node))} />}
          {timelines(numaOperators)}
        </div>
      ),
      empty: {
        title: "No node publishes its zones",
        label: "Exporters run once there is a NUMAResourcesOperator",
        command: "slipway explain numa/numaresourcesoperator",
      },
    },
    {
      name: "nim",
      title: "NIM",
      summary: "Each Account's health, and the models that it can serve.",
      count: accounts.length,
      content: accounts.length > 0 && accounts.map((it) => <Account key={`${it.namespace}/${it.name}`} account={it} />),
      empty: {
        title: "No NIM Account",
        label: "See how to test an NGC key first",
        command: "slipway nim check --help",
      },
    },
    {
      name: "mesh",
      title: "Mesh",
      summary: "Each KfDef, with the mesh features that it has begun.",
      count: kfDefs.length,
      content: kfDefs.length > 0 && timelines(kfDefs),
      empty: { title: "No KfDef", label: "See what one would change", command: "slipway mesh diff -f kfdef.yaml" },
    },
  ];
}
