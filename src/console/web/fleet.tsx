import type { VNode } from "preact";
import type { MachineType } from "../../capacity/client/types.js";
import { sum } from "../../support/collections.js";
import { formatDuration } from "../../support/duration.js";
import { formatMoney } from "../../support/money.js";
import type { MachineRow, Tables } from "../protocol.js";
import { type Column, compare, Table } from "./list.js";
import { useNow } from "./live.js";
import { Elapsed, Figures, Pauses } from "./widgets.js";

type Entry = MachineRow & { readonly key: string };

/** In the order in which they are listed, with the colour of each. */
const TONES: Readonly<Record<MachineRow["phase"], string>> = {
  Idle: "waiting",
  GpusIdle: "waiting",
  Spare: "waiting",
  Unhealthy: "failed",
  Releasing: "",
  Booting: "starting",
  Busy: "ready",
};
const orderOf = ({ phase }: MachineRow): number => Object.keys(TONES).indexOf(phase);

const MACHINE_COLUMNS: ReadonlyArray<Column<Entry>> = [
  {
    title: "Machine",
    class: "name",
    cell: ({ node, type, count, zone }) => (
      <>
        <b>{count > 1 ? `${count} × ${type}` : type}</b>
        <p class="muted">{[node, zone].filter(Boolean).join(" · ")}</p>
      </>
    ),
    sortBy: ({ type }) => type,
  },
  {
    title: "Holder",
    cell: ({ holder, namespace }) => (
      <>
        {holder}
        <p class="muted">{namespace}</p>
      </>
    ),
    sortBy: ({ namespace, holder }) => `${namespace} ${holder}`,
  },
  {
    title: "State",
    class: "state",
    cell: ({ phase, phaseSince }) => (
      <>
        <span class={`badge ${TONES[phase]}`}>{phase}</span>
        <p class="muted">
          for <Elapsed from={phaseSince} />
        </p>
      </>
    ),
    sortBy: orderOf,
  },
  {
    title: "Per hour",
    class: "number",
    cell: ({ pricePerHour, count, market }) => (
      <>
        {formatMoney(pricePerHour === null ? null : count * pricePerHour)}
        <p class="muted">{market}</p>
      </>
    ),
    sortBy: ({ pricePerHour }) => pricePerHour ?? -1,
  },
  {
    title: "Goes back",
    class: "name",
    cell: (machine) => <Return machine={machine} />,
    sortBy: ({ goesAt }) => goesAt ?? "~",
  },
];

const TYPE_COLUMNS: ReadonlyArray<Column<MachineType>> = [
  { title: "Type", class: "name", cell: ({ type }) => <b>{type}</b>, sortBy: ({ type }) => type },
  {
    title: "Usable size",
    cell: ({ cpu, memoryBytes, gpus, gpuModel }) =>
      cpu === null || memoryBytes === null
        ? "unknown"
        : `${cpu.toFixed(1)} CPUs, ${Math.floor(memoryBytes / 2 ** 30)} GiB${gpus ? `, ${gpus} ${gpuModel ?? "GPU"}` : ""}`,
    sortBy: ({ gpus }) => gpus ?? 0,
  },
  { title: "Zones", cell: ({ zones }) => zones.join(", ") || "any" },
  {
    title: "Per hour",
    class: "number",
    cell: ({ pricePerHour, market, priceOrigin }) => (
      <>
        {formatMoney(pricePerHour)}
        <p class="muted">{[market, priceOrigin].filter(Boolean).join(", ")}</p>
      </>
    ),
    sortBy: ({ pricePerHour }) => pricePerHour ?? -1,
  },
  {
    title: "Stock-outs",
    cell: ({ stockOuts }) =>
      stockOuts.length === 0
        ? "none in a day"
        : stockOuts.map(({ zone, at }) => (
            <p key={zone} class="waiting toned">
              {zone} <Elapsed from={at} /> ago
            </p>
          )),
    sortBy: ({ stockOuts }) => stockOuts.length,
  },
];

export function Fleet({ tables }: { tables: Tables }): VNode {
  const machines = Object.entries(tables.machines)
    .map(([key, row]) => ({ ...row, key }))
    .sort((a, b) => orderOf(a) - orderOf(b) || compare(a.phaseSince, b.phaseSince) || compare(a.key, b.key));
  const types = Object.values(tables.types).sort((a, b) => compare(a.pricePerHour ?? 1e9, b.pricePerHour ?? 1e9));
  const total = (of: (machine: Entry) => number): number => sum(machines.map((machine) => machine.count * of(machine)));
  const unpriced = machines.some(({ pricePerHour }) => pricePerHour === null);
  return (
    <div class="stack">
      <Pauses limits={Object.values(tables.limits)} />
      <Figures
        figures={{
          Machines: total(() => 1),
          GPUs: total(({ gpus }) => gpus),
          "Doing no work": total(({ phase }) => Number(["waiting", "failed"].includes(TONES[phase]))),
          "Per hour": `${formatMoney(total(({ pricePerHour }) => pricePerHour ?? 0))}${unpriced ? " + unknown" : ""}`,
        }}
      />
      {machines.length === 0 ? (
        <p class="card empty">No machines are held.</p>
      ) : (
        <Table
          items={machines}
          noun="machines"
          columns={MACHINE_COLUMNS}
          keyOf={({ key }) => key}
          textOf={({ node, type, holder, namespace, market, zone }) =>
            [node, type, holder, namespace, market, zone].join(" ")
          }
          facets={{ namespace: ({ namespace }) => namespace, state: ({ phase }) => phase }}
        />
      )}
      {types.length > 0 && (
        <>
          <h2>On offer</h2>
          <Table
            items={types}
            noun="types"
            columns={TYPE_COLUMNS}
            keyOf={({ type, market, pricePerHour }) => [type, market, pricePerHour].join(" ")}
            textOf={({ type, market, gpuModel, zones }) => [type, market, gpuModel, ...zones].join(" ")}
          />
        </>
      )}
    </div>
  );
}

function Return({ machine: { goesAt, goesBecause, phase } }: { machine: MachineRow }): VNode {
  const left = Date.parse(goesAt ?? "") - useNow();
  return (
    <>
      {phase !== "Booting" && goesAt && <b>{left > 0 ? `in ${formatDuration(left)}` : "now"}</b>}
      <p class="muted">{goesBecause}</p>
    </>
  );
}
