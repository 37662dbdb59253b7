import { type Command, Option } from "commander";
import type { LimitRow } from "../capacity/client/limits.js";
import type { CostGrouping, CostRow } from "../capacity/usage/cost.js";
import { formatDuration } from "../support/duration.js";
import { formatMoney } from "../support/money.js";
import { asDuration } from "./arguments.js";
import { withMachines } from "./machines.js";
import { type OutputFormat, outputOption, printList } from "./output.js";
import { note, printable } from "./terminal.js";

interface CostFlags {
  readonly allNamespaces?: boolean;
  readonly since: number;
  readonly by: CostGrouping;
  readonly output?: OutputFormat | "csv";
}

const GROUPINGS = ["namespace", "workload", "type", "day"] satisfies CostGrouping[];
const MEASURES: Readonly<Record<LimitRow["measure"], string>> = {
  machines: "machines",
  gpus: "GPUs",
  cost: "cost this month",
  gpuHours: "GPU-hours this month",
};

export function addCostCommands(program: Command): void {
  program
    .command("cost")
    .description("show the hours and money that machines have cost, ended work included")
    .option("-A, --all-namespaces", "count every namespace")
    .addOption(
      new Option("--since <duration>", "how far back to count").argParser(asDuration).default(asDuration("30d"), "30d"),
    )
    .addOption(new Option("--by <grouping>", "one row for each").choices(GROUPINGS).default("namespace"))
    .addOption(outputOption().choices(["json", "yaml", "csv"]))
    .action(showCost);

  program
    .command("limits")
    .description("show each limit and budget, and the use against it")
    .option("-A, --all-namespaces", "show those of every namespace")
    .addOption(outputOption())
    .action(showLimits);
}

async function showCost({ allNamespaces, since, by, output }: CostFlags, command: Command): Promise<void> {
  const rows = await withMachines(command, (machines) => machines.cost({ allNamespaces, sinceMs: since, by }));
  if (output === "csv") {
    const { costAsCsv } = await import("../capacity/usage/csv.js");
    return void process.stdout.write(costAsCsv(rows, by));
  }
  const hours = (amount: number): string => formatMoney(amount);
  const both = (time: number, money: number | null): string => `${hours(time)}h, ${formatMoney(money)}`;
  await printList<CostRow>(rows, {
    format: output,
    empty: `No machines were used in the last ${formatDuration(since)}.`,
    columns: {
      ...(by === "day" && { DAY: ({ day }) => day }),
      ...((by === "namespace" || (allNamespaces && by !== "type")) && { NAMESPACE: ({ namespace }) => namespace }),
      ...(by === "workload" && { WORKLOAD: ({ workload }) => workload ?? "(earlier work)" }),
      ...(by === "type" && { TYPE: ({ type }) => type }),
      "MACHINE-HOURS": ({ machineHours }) => hours(machineHours),
      "GPU-HOURS": ({ gpuHours }) => hours(gpuHours),
      COST: ({ cost, knownCost }) =>
        cost === null && knownCost > 0 ? `${formatMoney(knownCost)} + unknown` : formatMoney(cost),
      BOOTING: (row) => both(row.bootingHours, row.bootingCost),
      USED: (row) => both(row.usedHours, row.usedCost),
      IDLE: (row) => both(row.idleHours, row.idleCost),
      ...(rows.some(({ idleGpuHours }) => idleGpuHours > 0) && {
        "GPU-HOURS NOT COMPUTING": ({ idleGpuHours }) => hours(idleGpuHours),
      }),
    },
  });
}

async function showLimits(flags: { allNamespaces?: boolean; output?: OutputFormat }, command: Command): Promise<void> {
  const rows = await withMachines(command, (machines) => machines.limits(flags));
  const amount = ({ measure }: LimitRow, value: number | null): string | number | undefined =>
    value === null ? undefined : measure === "cost" || measure === "gpuHours" ? formatMoney(value) : value;
  await printList(rows, {
    format: flags.output,
    empty: "There are no limits.",
    columns: {
      SCOPE: ({ scope }) => scope,
      MEASURE: ({ measure }) => MEASURES[measure],
      USED: (row) => amount(row, row.used),
      LIMIT: (row) => amount(row, row.limit),
    },
  });
  const pauses = new Map(rows.flatMap(({ scope, paused }) => (paused === null ? [] : [[scope, paused] as const])));
  for (const [scope, reason] of pauses)
    note(printable(`Purchases are paused for ${scope}${reason ? `: ${reason}` : "."}`));
}
