import { type Command, Option } from "commander";
import { keyOf } from "../kube/objects.js";
import type { Assumptions, Difference } from "../mesh/client.js";
import { connectionOptions, interrupted, withCluster } from "./connection.js";
import { type OutputFormat, outputOption, printData, printManifests } from "./output.js";
import { note, paint, print, printable } from "./terminal.js";

interface Flags {
  filename: string;
  config?: string;
  kustomize?: string;
  localRoot?: string;
  output?: OutputFormat;
}

const MARKS = { create: ["+", "green"], update: ["~", "yellow"], delete: ["-", "red"] } as const;

export function addMeshCommands(program: Command): void {
  const mesh = program.command("mesh").description("see what a KfDef would do");
  const subcommand = (name: string): Command =>
    mesh
      .command(name)
      .requiredOption("-f, --filename <file>", "the KfDef, or - for standard input")
      .option("--config <file>", "the operator's settings, for their mesh block")
      .option("--kustomize <path>", "the kustomize program (default: the one on PATH)")
      .option("--local-root <dir>", "where file: repositories lie (default: the KfDef's directory)")
      .addOption(outputOption());

  subcommand("render")
    .description("print a KfDef's objects, with secrets hidden; needs no cluster")
    .addOption(new Option("--platform <name>", "to assume").choices(["openshift", "kubernetes"]).default("openshift"))
    .addOption(
      new Option("--mesh-operator <name>", "to assume (default: by platform)").choices(["service-mesh-2", "sail"]),
    )
    .option("--domain <name>", "the cluster's domain, if the mesh plugin names none")
    .action(render);

  subcommand("diff").description("show what applying a KfDef would change, with secrets hidden").action(diff);
}

async function render(flags: Flags & Assumptions, command: Command): Promise<void> {
  const { loadKfDef, loadMeshSettings, renderKfDef } = await import("../mesh/client.js");
  const kfdef = await loadKfDef(flags.filename, { asked: connectionOptions(command).namespace, fallback: "default" });
  const options = { settings: await loadMeshSettings(flags), signal: interrupted() };
  const { objects, edited } = await renderKfDef(kfdef, flags, options);
  await printManifests(objects, flags.output);
  if (edited.length > 0) note(`It would also patch: ${edited.join(", ")}.`);
}

async function diff(flags: Flags, command: Command): Promise<void> {
  const { diffKfDef, loadKfDef, loadMeshSettings } = await import("../mesh/client.js");
  const options = { settings: await loadMeshSettings(flags), signal: interrupted() };
  const differences = await withCluster(command, async (client) => {
    const namespace = { asked: connectionOptions(command).namespace, fallback: client.namespace };
    return diffKfDef(client, await loadKfDef(flags.filename, namespace), options);
  });
  if (flags.output) return printData(differences, flags.output);
  if (differences.length === 0) note("Nothing would change.");
  for (const difference of differences) printDifference(difference);
}

function printDifference({ action, kind, name, namespace, fields = [] }: Difference): void {
  const [mark, colour] = MARKS[action];
  const show = (value: unknown): string => JSON.stringify(value) ?? "(none)";
  print(paint(colour, printable(`${mark} ${kind} ${keyOf({ name, namespace })}`), process.stdout));
  for (const { path, before, after } of fields) print(printable(`    ${path}: ${show(before)} -> ${show(after)}`));
}
