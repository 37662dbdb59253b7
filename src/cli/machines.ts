import type { Command } from "commander";
import type { MachinesClient } from "../capacity/client.js";
import { formatMoney, formatPrice } from "../support/money.js";
import { connectionOptions, withCluster } from "./connection.js";
import { UsageError } from "./failure.js";
import { ageOf, type OutputFormat, outputOption, printData, printFields, printList } from "./output.js";
import { PRICE_ORIGINS } from "./quote.js";
import { note, printable } from "./terminal.js";

interface ListFlags {
  readonly allNamespaces?: boolean;
  readonly output?: OutputFormat;
}

export function withMachines<T>(
  command: Command,
  work: (machines: MachinesClient, namespace: string) => Promise<T>,
): Promise<T> {
  return withCluster(command, async (client) => {
    const { machinesClient } = await import("../capacity/client.js");
    return work(machinesClient(client), client.namespace);
  });
}

export function addMachinesCommands(program: Command): void {
  const group = program.command("machines").description("see and control the machines that are bought for workloads");

  group
    .command("list")
    .description("list who holds which machines, and for how long")
    .option("-A, --all-namespaces", "list every namespace")
    .addOption(outputOption())
    .action(listHeld);

  group
    .command("types")
    .description("list the machines that this namespace may get, with their prices")
    .addOption(outputOption())
    .action(listTypes);

  group
    .command("pause")
    .description("stop new purchases in the cluster, or with -n in one namespace; running work is left alone")
    .option("--reason <text>", "what waiting workloads are told")
    .action(async ({ reason }: { reason?: string }, command: Command) => {
      const { namespace } = connectionOptions(command);
      await withMachines(command, (machines) => machines.pause({ namespace, reason }));
      note(`Purchases are paused in ${scopeOf(namespace)}.`);
    });

  group
    .command("resume")
    .description("undo a pause")
    .action(async (_: unknown, command: Command) => {
      const { namespace } = connectionOptions(command);
      const left = await withMachines(command, (machines) => machines.resume({ namespace }));
      note(`The pause of ${scopeOf(namespace)} is lifted.`);
      for (const other of left) note(`Purchases are still paused in ${scopeOf(other)}.`);
    });

  group
    .command("take-back <workload>")
    .description("end a workload, and return its machines")
    .option("--reason <text>", "what its owner is told")
    .action(async (workload: string, { reason }: { reason?: string }, command: Command) => {
      await withMachines(command, (machines) => machines.takeBack(workload, { reason }));
      note(`The machines of ${printable(workload)} are going back.`);
    });

  group
    .command("replace <node>")
    .description("return one bad machine, and buy another in its place")
    .action(async (node: string, _: unknown, command: Command) => {
      await withMachines(command, (machines) => machines.replace(node));
      note(`Node ${node} is being replaced.`);
    });
}

function scopeOf(namespace: string | undefined): string {
  return namespace ? `namespace ${namespace}` : "the whole cluster";
}

function listHeld(flags: ListFlags, command: Command): Promise<void> {
  return withMachines(command, async (machines, namespace) => {
    const rows = await machines.list(flags);
    await printList(rows, {
      format: flags.output,
      empty: `No machines are held in ${flags.allNamespaces ? "any namespace" : `namespace ${namespace}`}.`,
      columns: {
        ...(flags.allNamespaces && { NAMESPACE: ({ owner }) => owner.namespace }),
        OWNER: ({ owner }) => `${owner.kind.toLowerCase()}/${owner.name}`,
        TYPE: ({ type }) => type,
        READY: ({ ready, count }) => `${ready}/${count}`,
        PHASE: ({ phase }) => phase,
        HELD: ({ heldSince }) => ageOf(heldSince),
        REASON: ({ reason }) => reason,
        MARKET: ({ market }) => market,
        "PER HOUR": ({ pricePerHour, count }) => formatMoney(pricePerHour === null ? null : pricePerHour * count),
        ...(rows.some(({ drifted }) => drifted > 0) && { DRIFTED: ({ drifted }) => drifted }),
      },
    });
  });
}

function listTypes({ output }: ListFlags, command: Command): Promise<void> {
  return withMachines(command, async (machines, namespace) =>
    printList(await machines.types(), {
      format: output,
      empty: `Namespace ${namespace} may get no machines.`,
      columns: {
        TYPE: ({ type }) => type,
        CPUS: ({ cpu }) => (cpu === null ? "unknown" : Math.floor(cpu * 10) / 10),
        MEMORY: ({ memoryBytes: bytes }) =>
          bytes === null ? "unknown" : `${Math.floor((bytes / 2 ** 30) * 10) / 10}Gi`,
        GPUS: ({ gpus, gpuModel }) => (gpus && gpuModel ? `${gpus} ${gpuModel}` : (gpus ?? "unknown")),
        ZONES: ({ zones }) => zones.join(",") || undefined,
        MARKET: ({ market }) => market,
        "PER HOUR": ({ pricePerHour }) => formatMoney(pricePerHour),
        "PRICE FROM": ({ priceOrigin }) => (priceOrigin ? PRICE_ORIGINS[priceOrigin] : undefined),
        "SOLD OUT": ({ stockOuts }) =>
          stockOuts.map(({ zone, at }) => `${zone ?? ""} ${ageOf(at)} ago`.trim()).join(", ") || undefined,
      },
    }),
  );
}

export async function explainNode(
  name: string,
  { output, watch }: { output?: OutputFormat; watch?: boolean },
  command: Command,
): Promise<void> {
  if (watch) throw new UsageError("--watch follows a workload, not a Node");
  const { findMachine } = await import("../capacity/client/admin.js");
  const machine = await withCluster(command, (client) => findMachine(client, name));
  if (output) return printData(machine, output);
  const { owner, heldSince, type, market, zone, pricePerHour, phase, phaseSince, goesAt, goesBecause } = machine;
  printFields({
    Node: name,
    [phase === "Spare" ? "Last holder" : "Holder"]: `${owner.kind} ${owner.namespace}/${owner.name}`,
    Since: `${heldSince} (${ageOf(heldSince)} ago)`,
    Machine: [type, market, zone].filter(Boolean).join(", "),
    Price: formatPrice(pricePerHour),
    State: `${phase} for ${ageOf(phaseSince)}`,
    "Goes back": goesAt && phase !== "Releasing" ? `By ${goesAt}. ${goesBecause}` : goesBecause,
  });
}
