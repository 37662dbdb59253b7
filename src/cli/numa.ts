import { type Command, InvalidArgumentError, Option } from "commander";
import type { NodeZones } from "../numa/client.js";
import {
  EXPORTER_CONFIG_DIRECTORY,
  type ExporterOptions,
  FINGERPRINT_METHODS,
  REFRESH_MODES,
} from "../numa/exporter/contract.js";
import { formatBytes } from "../support/streams.js";
import { asCount, asDuration } from "./arguments.js";
import { interrupted, withCluster } from "./connection.js";
import { keepHeapSmall } from "./heap.js";
import { type OutputFormat, outputOption, printData, printList } from "./output.js";
import { note, paint, print, printable } from "./terminal.js";

const BAR_WIDTH = 24;

export function addNumaCommands(program: Command): void {
  const numa = program.command("numa").description("see and export the NUMA topology of nodes");

  numa
    .command("show")
    .description("draw each node's zones, with what is free in them")
    .argument("[node]")
    .addOption(outputOption())
    .action(async (node: string | undefined, { output }: { output?: OutputFormat }, command: Command) => {
      const { readZones } = await import("../numa/client.js");
      const nodes = await withCluster(command, (client) => readZones(client, node));
      if (output) return printData(nodes, output);
      if (nodes.length === 0) return note("No node publishes a topology. A NUMAResourcesOperator starts the exporter.");
      print(nodes.map(drawNode).join("\n\n"));
    });

  numa
    .command("fit")
    .description("say on which nodes a pod can be aligned, and why not on the others; exits 1 if on none")
    .requiredOption("-f, --filename <file>", "a pod, or a workload with pod templates; - for standard input")
    .addOption(outputOption())
    .action(async ({ filename, output }: { filename: string; output?: OutputFormat }, command: Command) => {
      const [{ fitPods }, { readDocuments }] = await Promise.all([
        import("../numa/client.js"),
        import("../support/documents.js"),
      ]);
      const documents = await readDocuments(filename);
      const fits = await withCluster(command, (client) => fitPods(client, documents, filename));
      const placed = new Set(fits.filter((fit) => fit.fits).map(({ pod }) => pod));
      if (fits.length === 0 || fits.some(({ pod }) => !placed.has(pod))) process.exitCode = 1;
      await printList(fits, {
        format: output,
        empty: "The cluster has no nodes.",
        columns: {
          POD: ({ pod }) => pod,
          NODE: ({ node }) => node,
          FITS: (fit) => (fit.fits ? "yes" : "no"),
          ZONES: ({ zones }) => zones.join(",") || undefined,
          REASON: ({ reason }) => reason,
        },
      });
    });

  numa
    .command("export")
    .description("publish this node's topology; the operator runs it in a DaemonSet")
    .addOption(new Option("--node <name>", "this node's name").env("NODE_NAME").makeOptionMandatory())
    .option("--sysfs <directory>", "where sysfs is mounted", "/sys")
    .option(
      "--podresources-socket <address>",
      "the kubelet's socket",
      "unix:///var/lib/kubelet/pod-resources/kubelet.sock",
    )
    .addOption(
      new Option("--sleep-interval <duration>", "time between scans; 0 for no timer")
        .argParser(asDuration)
        .default(10_000, "10s"),
    )
    .addOption(
      new Option("--refresh-mode <mode>", "scan on the timer, when pods change, or both")
        .choices(REFRESH_MODES)
        .default("Periodic"),
    )
    .option("--pods-fingerprint [true|false]", "publish a digest of the node's pods", asBoolean, true)
    .addOption(
      new Option("--pods-fingerprint-method <method>", "which pods count")
        .choices(FINGERPRINT_METHODS)
        .default("with-exclusive-resources"),
    )
    .option("--no-publish", "scan, but never write the topology")
    .option("--config <file>", "topology policy and pods to leave out", `${EXPORTER_CONFIG_DIRECTORY}/config.yaml`)
    .option("--kubelet-config-file <file>", "read the topology policy from the kubelet's own file")
    .addOption(
      new Option("--ask-kubelet", "ask the kubelet for it, through the API server").conflicts("kubeletConfigFile"),
    )
    // Go programs write it as -v=4.
    .option("-v, --verbosity <level>", "4 or more logs every scan", (text) => asCount(text.replace(/^=/, "")), 2)
    .action(async (options: ExporterOptions, command: Command) => {
      const stop = interrupted();
      keepHeapSmall();
      const { runExporter } = await import("../numa/exporter/run.js");
      await withCluster(command, (client) => runExporter(client, options, stop));
    });
}

function asBoolean(text: string): boolean {
  if (text !== "true" && text !== "false") throw new InvalidArgumentError("Give true or false.");
  return text === "true";
}

function drawNode({ node, policy, scope, zones }: NodeZones): string {
  const width = Math.max(0, ...zones.flatMap(({ resources }) => Object.keys(resources).map((name) => name.length)));
  const lines = zones.flatMap(({ name, resources }, index) => {
    const last = index === zones.length - 1;
    const rows = Object.entries(resources).map(([resource, { allocatable, available }]) => {
      const amount = (value: number): string =>
        /^(memory|hugepages-)/.test(resource) ? formatBytes(value) : String(value);
      const free = Math.round(BAR_WIDTH * Math.min(1, Math.max(0, available / allocatable || 0)));
      const bar = "█".repeat(BAR_WIDTH - free) + paint("green", "░".repeat(free), process.stdout);
      return `${last ? " " : "│"}    ${printable(resource).padEnd(width)}  ${bar}  ${amount(available)} of ${amount(allocatable)} free`;
    });
    return [`${last ? "└" : "├"}─ ${printable(name)}`, ...rows];
  });
  return [`${paint("bold", node, process.stdout)}  ${printable(policy)}, ${scope} scope`, ...lines].join("\n");
}
