import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { Tables, WorkloadRow } from "../protocol.js";
import { Badge, Command, Elapsed, inNamespace, Paged } from "./parts.js";
import { Progress, Timeline } from "./timeline.js";

export type Entry = WorkloadRow & { readonly key: string; readonly position?: number };

const URGENCY = ["Failed", "Waiting", "Ready", "Finished"];

function compare(a = "", b = ""): number {
  return a < b ? -1 : Number(a > b);
}

/** Those that need attention first, and then the newest. */
export function workloadsIn({ workloads }: Tables): Entry[] {
  return Object.entries(workloads)
    .map(([key, row]) => ({ ...row, key }))
    .sort(
      (a, b) =>
        URGENCY.indexOf(a.state) - URGENCY.indexOf(b.state) ||
        compare(b.createdAt, a.createdAt) ||
        compare(a.key, b.key),
    );
}

export function queueIn(entries: readonly Entry[]): Entry[] {
  return entries
    .filter(({ priority }) => priority !== undefined)
    .sort((a, b) => (b.priority ?? 0) - (a.priority ?? 0) || compare(a.createdAt, b.createdAt) || compare(a.key, b.key))
    .map((entry, index) => ({ ...entry, position: index + 1 }));
}

function textOf({ name, namespace, kind, state, blocker }: Entry): string {
  return [namespace, name, kind, state, blocker?.reason, blocker?.message].join(" ");
}

export function Workloads({ entries }: { entries: readonly Entry[] }): VNode {
  const [chosen, choose] = useState<string>();
  const selected = entries.find(({ key }) => key === chosen) ?? entries[0];
  return (
    <div class="split">
      <Paged items={entries} noun="workloads" textOf={textOf}>
        {(page) => (
          <table class="card">
            <thead>
              <tr>
                {selected?.position && <th class="position">#</th>}
                <th class="name">Name</th>
                <th class="state">State</th>
                <th>Why</th>
                <th class="age">Age</th>
              </tr>
            </thead>
            <tbody>
              {page.map((entry) => (
                <Row key={entry.key} entry={entry} selected={entry === selected} choose={() => choose(entry.key)} />
              ))}
            </tbody>
          </table>
        )}
      </Paged>
      {selected && (
        <Timeline key={selected.key} of={selected}>
          <Actions entry={selected} />
        </Timeline>
      )}
    </div>
  );
}

function Row({ entry, selected, choose }: { entry: Entry; selected: boolean; choose: () => void }): VNode {
  const { name, namespace, kind, state, stages, blocker, createdAt, position, dashboardUrl } = entry;
  return (
    <tr class={selected ? "selected" : ""}>
      {position && <td class="muted">{position}</td>}
      <td>
        <button type="button" class="pick" aria-pressed={selected} onClick={choose} onFocus={choose}>
          {name}
        </button>
        <p class="muted">{`${namespace} · ${kind}`}</p>
      </td>
      <td>
        <Badge state={state} />
        <Progress stages={stages} />
      </td>
      <td>
        {blocker && <b>{blocker.reason}</b>}
        {!blocker && dashboardUrl && (
          <a href={dashboardUrl} target="_blank" rel="noopener noreferrer">
            Open dashboard ↗
          </a>
        )}
        <p class="muted clamp">{blocker?.message ?? stages.find((stage) => stage.name === "pods")?.message}</p>
      </td>
      <td class="age">{createdAt && <Elapsed from={createdAt} />}</td>
    </tr>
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
  // Kueue would make a deleted Workload again.
  const [label, verb] = kind === "Workload" ? ["Find its job", "describe"] : ["Delete it", "delete"];
  return <Command label={label} words={["kubectl", verb, root.resource, root.name, ...where]} />;
}
