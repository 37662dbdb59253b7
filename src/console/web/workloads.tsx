import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import { describeEstimate } from "../../placement/estimate.js";
import type { Tables, WorkloadRow } from "../protocol.js";
import { type Column, compare, Table } from "./list.js";
import { useNow } from "./live.js";
import { choose, usePlace } from "./location.js";
import { Progress, Timeline } from "./timeline.js";
import { Badge, Command, Elapsed, inNamespace, standingOf } from "./widgets.js";

export type Entry = WorkloadRow & { readonly key: string };

const URGENCY = ["Failed", "Waiting", "Starting", "Ready", "Finished"];
const LAST = Number.MAX_SAFE_INTEGER;
const FACETS = {
  namespace: ({ namespace }: Entry) => namespace,
  state: standingOf,
  reason: ({ blocker }: Entry) => blocker?.reason,
};

/** Those that need attention first, and then the newest. */
export function workloadsIn({ workloads }: Tables): Entry[] {
  return Object.entries(workloads)
    .map(([key, row]) => ({ ...row, key }))
    .sort((a, b) => urgencyOf(a) - urgencyOf(b) || compare(b.createdAt, a.createdAt) || compare(a.key, b.key));
}

/** Wrappers are in the order of `slipway queue list`. Kueue tells no position, so its work follows them. */
export function queueIn(entries: readonly Entry[]): Entry[] {
  return entries
    .filter(({ waits }) => waits)
    .sort((a, b) => (a.waits?.order ?? LAST) - (b.waits?.order ?? LAST) || compare(a.createdAt, b.createdAt));
}

function urgencyOf(entry: Entry): number {
  return URGENCY.indexOf(standingOf(entry));
}

function textOf(entry: Entry): string {
  const { name, namespace, kind, blocker } = entry;
  return [namespace, name, kind, standingOf(entry), blocker?.reason, blocker?.message].join(" ");
}

const NAME: Column<Entry> = {
  title: "Name",
  class: "name",
  cell: (entry) => <Name entry={entry} />,
  sortBy: ({ name }) => name,
};
const STATE: Column<Entry> = {
  title: "State",
  class: "state",
  cell: (entry) => (
    <>
      <Badge of={entry} />
      <Progress of={entry} />
    </>
  ),
  sortBy: urgencyOf,
};
const WHY: Column<Entry> = {
  title: "Why",
  cell: (entry) => <Why entry={entry} />,
  sortBy: ({ blocker }) => blocker?.reason ?? "",
};
const AGE: Column<Entry> = {
  title: "Age",
  class: "age",
  cell: ({ createdAt }) => createdAt && <Elapsed from={createdAt} />,
  sortBy: ({ createdAt = "" }) => -Date.parse(createdAt),
};

export function Workloads({ entries, all }: { entries: readonly Entry[]; all: readonly Entry[] }): VNode {
  return <Listing entries={entries} all={all} columns={[NAME, STATE, WHY, AGE]} />;
}

export function Queue({ entries, all }: { entries: readonly Entry[]; all: readonly Entry[] }): VNode {
  const columns = useMemo((): Array<Column<Entry>> => {
    const startOf = ({ queue }: Entry): number => Date.parse(queue?.estimatedStart?.at ?? "") || LAST;
    const end = entries.map(startOf).reduce((latest, time) => (time === LAST ? latest : Math.max(latest, time)), 0);
    return [
      {
        title: "#",
        class: "position",
        cell: ({ queue }) => queue?.position ?? "–",
        sortBy: ({ waits }) => waits?.order ?? LAST,
      },
      NAME,
      WHY,
      { title: "Start", class: "name", cell: (entry) => <Start entry={entry} end={end} />, sortBy: startOf },
      AGE,
    ];
  }, [entries]);
  return <Listing entries={entries} all={all} columns={columns} />;
}

/** The panel shows the workload that was chosen, also once a filter hides it or it leaves this view, or else nothing. */
function Listing(props: { entries: readonly Entry[]; all: readonly Entry[]; columns: Array<Column<Entry>> }): VNode {
  const { entries, all, columns } = props;
  const { selected: key } = usePlace().choices;
  const selected = all.find((entry) => entry.key === key);
  return (
    <div class={selected ? "split" : ""}>
      <Table
        items={entries}
        noun="workloads"
        {...{ textOf, columns }}
        facets={FACETS}
        keyOf={(entry) => entry.key}
        selected={key}
      />
      {selected && (
        <Timeline key={selected.key} of={selected} onClose={() => choose({ selected: "" })}>
          <Actions entry={selected} />
        </Timeline>
      )}
    </div>
  );
}

function Name({ entry: { key, name, namespace, kind } }: { entry: Entry }): VNode {
  const { selected } = usePlace().choices;
  return (
    <>
      <button type="button" class="pick" aria-pressed={selected === key} onClick={() => choose({ selected: key })}>
        {name}
      </button>
      <p class="muted">{`${namespace} · ${kind}`}</p>
    </>
  );
}

function Why({ entry: { blocker, dashboardUrl, stages } }: { entry: Entry }): VNode {
  return (
    <>
      {blocker && <b>{blocker.reason}</b>}
      {!blocker && dashboardUrl && (
        <a href={dashboardUrl} target="_blank" rel="noopener noreferrer">
          Open dashboard ↗
        </a>
      )}
      <p class="muted clamp">{blocker?.message ?? stages.find((stage) => stage.name === "pods")?.message}</p>
    </>
  );
}

/** Every row's bar runs from now to the last estimated start of the queue. */
function Start({ entry: { queue }, end }: { entry: Entry; end: number }): VNode {
  const now = useNow();
  const { estimatedStart, reservation } = queue ?? {};
  const share = estimatedStart ? Math.max(0, Date.parse(estimatedStart.at) - now) / Math.max(1, end - now) : 1;
  const kind = `${reservation ? "reserved" : ""} ${estimatedStart ? "estimated" : ""}`;
  return (
    <>
      <div class="track" aria-hidden="true">
        <i class={kind} style={{ width: `${100 * share}%` }} />
      </div>
      <p class="muted">
        {estimatedStart ? describeEstimate(estimatedStart, now) : "no estimate"}
        {reservation && `; ${reservation.nodes} of the nodes reserved`}
      </p>
    </>
  );
}

function Actions({ entry: { kind, name, namespace, state, root } }: { entry: Entry }): VNode {
  const where = inNamespace(namespace);
  if (kind === "RayCluster") {
    return (
      <>
        {state === "Ready" && (
          <Command label="Reach its dashboard" words={["slipway", "ray", "dashboard", name, ...where]} />
        )}
        <Command label="Take it down" words={["slipway", "ray", "down", name, ...where]} />
      </>
    );
  }
  if (kind === "RayJob") return <Command label="Delete it" words={["slipway", "rayjob", "delete", name, ...where]} />;
  // Deleting a Workload is not offered, because Kueue would create it again.
  const [label, verb] = kind === "Workload" ? ["Find its job", "describe"] : ["Delete it", "delete"];
  return <Command label={label} words={["kubectl", verb, root.resource, root.name, ...where]} />;
}
