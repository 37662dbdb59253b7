import { type Command, Option } from "commander";
import type { Explanation, Stage, StageState } from "../explain/types.js";
import { describeEstimate } from "../placement/estimate.js";
import { formatDuration } from "../support/duration.js";
import { messageOf, SlipwayError } from "../support/errors.js";
import { withCluster } from "./connection.js";
import { UsageError } from "./failure.js";
import { explainNode } from "./machines.js";
import { type OutputFormat, outputOption, printData } from "./output.js";
import { note, paint, print, printable } from "./terminal.js";

interface Flags {
  readonly watch?: boolean;
  readonly dashboardCheck: boolean;
  readonly operatorNamespace: string;
  readonly output?: OutputFormat;
}

export function operatorNamespaceOption(): Option {
  return new Option("--operator-namespace <name>", "where the operator runs").default("slipway-system");
}

export function addExplainCommand(program: Command): void {
  program
    .command("explain <kind/name>")
    .description("say why a workload waits, and what to do")
    .option("-w, --watch", "print each change until it no longer waits; exits 1 if it fails")
    .option("--no-dashboard-check", "do not call a Ray cluster's dashboard")
    .addOption(operatorNamespaceOption())
    .addOption(outputOption())
    .addHelpText(
      "after",
      "\nKinds: ray, rayjob, appwrapper, workload, account, model, kfdef, numaresourcesoperator, node",
    )
    .action(run);
}

async function run(text: string, flags: Flags, command: Command): Promise<void> {
  const [, node] = /^(?:nodes?|no)\/([^/]+)$/i.exec(text) ?? [];
  if (node !== undefined) return explainNode(node, flags, command);
  const { parseTarget } = await import("../explain/target.js");
  const target = asUsage(() => parseTarget(text));
  const { explain, followExplanation } = await import("../explain/explain.js");
  await withCluster(command, async (client) => {
    const { output } = flags;
    const show = async (explanation: Explanation): Promise<void> =>
      output ? printData(explanation, output) : print(formatExplanation(explanation, Date.now()));
    if (!flags.watch) return show(await explain(client, target, flags));

    const onOutage = (message: string): void => note(`warning: ${printable(message)}; trying again`);
    for await (const explanation of followExplanation(client, target, { ...flags, onOutage })) {
      if (output === "json") print(JSON.stringify(explanation));
      else await show(explanation).then(() => print(output ? "---" : ""));
      if (explanation.state === "Failed") process.exitCode = 1;
    }
  });
}

function asUsage<T>(parse: () => T): T {
  try {
    return parse();
  } catch (error) {
    throw new UsageError(messageOf(error), { hint: error instanceof SlipwayError ? error.hint : undefined });
  }
}

const MARKS = {
  done: ["green", "✓"],
  waiting: ["yellow", "●"],
  failed: ["red", "✗"],
  ahead: ["dim", "·"],
  unknown: ["dim", "?"],
} as const satisfies Record<StageState, unknown>;

function formatExplanation(explanation: Explanation, now: number): string {
  const { kind, name, namespace, state, createdAt, stages, blocker, queue, machines, unseen } = explanation;
  const since = (start: string, end?: string): string =>
    formatDuration((end ? Date.parse(end) : now) - Date.parse(start));
  const clean = (text: string): string => printable(text).replace(/\s+/g, " ");
  const width = Math.max(...stages.map((stage) => stage.name.length));
  const branch = (stage: Stage, index: number): string[] => {
    const [fork, stem] = index === stages.length - 1 ? ["└─", "  "] : ["├─", "│ "];
    const [colour, mark] = MARKS[stage.state];
    const spent = stage.startedAt ? since(stage.startedAt, stage.endedAt) : "";
    const row = `${stage.name.padEnd(width)} ${spent.padStart(6)}  ${clean(stage.message)}`;
    const twig = (detail: string, at: number): string =>
      `${stem}   ${at === stage.details.length - 1 ? "└─" : "├─"} ${clean(detail)}`;
    return [`${fork} ${paint(colour, mark, process.stdout)} ${row}`.trimEnd(), ...stage.details.map(twig)];
  };
  const pools = machines?.pools.map(({ type, count }) => `${count} × ${type}`).join(", ");
  const notes = {
    Cause: blocker && `${blocker.reason} (${blocker.stage}): ${blocker.message}`,
    "To do": blocker?.remedy,
    Queue:
      queue?.position &&
      `position ${queue.position}${queue.reservation ? `, with room reserved on ${queue.reservation.nodes} of the nodes` : ""}`,
    Starts: queue?.estimatedStart && describeEstimate(queue.estimatedStart, now),
    Holds: machines && `${pools}, for ${since(machines.heldSince)}`,
    Hidden: unseen.length > 0 && `you may not read ${unseen.join(", ")}`,
  };
  const footer = Object.entries(notes).flatMap(([label, text]) =>
    text ? `${paint("bold", `${label}:`.padEnd(8), process.stdout)}${clean(text)}` : [],
  );
  const title = `${kind} ${namespace ? `${namespace}/` : ""}${name}: ${state}`;
  const heading = paint("bold", clean(title), process.stdout) + (createdAt ? ` (created ${since(createdAt)} ago)` : "");
  return [heading, ...stages.flatMap(branch), ...(footer.length > 0 ? ["", ...footer] : [])].join("\n");
}
