import { type Command, Option } from "commander";
import type { RayAccessOptions, RayClusterOptions, RayClusterStatus, RayLaunch, RaySize } from "../ray/client/types.js";
import { whenAborted } from "../support/async.js";
import { formatDuration } from "../support/duration.js";
import { shellQuote } from "../support/shell.js";
import { asCount } from "./arguments.js";
import { connectionOptions, interrupted } from "./connection.js";
import { UsageError } from "./failure.js";
import { ageOf, type Columns, type OutputFormat, outputOption, printData, printFields, printList } from "./output.js";
import { noteQuote, quoteIfReachable } from "./quote.js";
import {
  addClusterFlags,
  type ClusterFlags,
  clusterOptions,
  connectionWords,
  suggestion,
  withRay,
  wordsFor,
} from "./ray-flags.js";
import { addPodCommands } from "./ray-pods.js";
import { addWaitFlags, printStatus, type WaitFlags, waitForAll } from "./ray-status.js";
import { forEachTarget, type SelectorFlags, selectorOption, targetsOf } from "./targets.js";
import { note, print, printable } from "./terminal.js";

interface UpFlags extends ClusterFlags, WaitFlags {
  wait?: boolean;
  force?: boolean;
  dryRun?: true | "client" | "server";
}

export function addRayCommands(program: Command): void {
  const ray = program.command("ray").description("start, inspect and take down Ray clusters");

  addUpFlags(ray.command("up [name]").description("ask for a cluster")).action(launch);
  addUpFlags(
    ray
      .command("apply [name]")
      .description("ask for a cluster, or change one; without --file it keeps its other options"),
  )
    .option("--force", "take over fields that someone else has set")
    .action(launch);

  addWaitFlags(ray.command("wait [names...]").description("follow clusters until they are ready"))
    .addOption(selectorOption())
    .action((_: unknown, flags: WaitFlags, command: Command) =>
      withRay(command, async (sdk) => waitForAll(sdk, await targetsOf(command, sdk.list), flags, command)),
    );

  ray
    .command("status <name>")
    .description("show a cluster, and what it waits for")
    .addOption(outputOption())
    .action(async (name: string, { output }: { output?: OutputFormat }, command: Command) => {
      const status = await withRay(command, (sdk) => sdk.status(name));
      const { RayClusterError } = await import("../ray/client/errors.js");
      if (status.state === "Unknown") throw new RayClusterError(status);
      await printStatus(status, output);
      if (status.pausedSince !== undefined && !output)
        note(`Bring it back with: ${suggestion("ray", "resume", name, ...connectionWords(command))}`);
    });

  ray
    .command("list")
    .description("list clusters")
    .option("-A, --all-namespaces", "in every namespace")
    .option("--queued", "only those that wait in a queue")
    .addOption(selectorOption())
    .addOption(outputOption())
    .action(
      async (
        flags: SelectorFlags & { allNamespaces?: boolean; queued?: boolean; output?: OutputFormat },
        command: Command,
      ) => {
        const clusters = await withRay(command, (sdk) => sdk.list(flags));
        const columns: Columns<RayClusterStatus> = {
          ...(flags.allNamespaces && { NAMESPACE: ({ namespace }) => namespace }),
          NAME: ({ name }) => name,
          STATE: ({ state }) => state,
          WORKERS: ({ workers }) => `${workers.ready}/${workers.desired}`,
          VIA: ({ via }) => via,
          AGE: ({ createdAt }) => ageOf(createdAt),
          DETAIL: ({ reason, message, dashboardUrl }) => (reason === "Ready" ? dashboardUrl : message),
        };
        await printList(clusters, { columns, empty: "No Ray clusters.", format: flags.output });
      },
    );

  addWaitFlags(ray.command("scale <name>").description("change a cluster's number of workers"))
    .option("--workers <count>", "number of workers", asCount)
    .option("--min-workers <count>", "fewest workers that its autoscaler keeps", asCount)
    .option("--max-workers <count>", "most workers that its autoscaler asks for", asCount)
    .option("--group <name>", "worker group, if it has more than one")
    .option("--wait", "follow it until it is ready")
    .action((name: string, flags: WaitFlags & RaySize & { wait?: boolean }, command: Command) =>
      withRay(command, async (sdk) => {
        await sdk.scale(name, flags);
        note(`Ray cluster ${name} is scaled.`);
        if (flags.wait) await waitForAll(sdk, [name], flags, command);
      }),
    );

  ray
    .command("pause [names...]")
    .description("end clusters' pods and return their machines, but keep the clusters")
    .addOption(selectorOption())
    .option("--wait", "return once the pods are gone")
    .action((_: unknown, flags: { wait?: boolean }, command: Command) =>
      withRay(command, async (sdk) =>
        forEachTarget(await targetsOf(command, sdk.list), async (name) => {
          note(`Ray cluster ${name} is paused${(await sdk.pause(name, flags)) ? "" : " already"}.`);
          note(`Bring it back with: ${suggestion("ray", "resume", name, ...connectionWords(command))}`);
        }),
      ),
    );

  addWaitFlags(ray.command("resume [names...]").description("start paused clusters again"))
    .addOption(selectorOption())
    .option("--wait", "follow them until they are ready")
    .action((_: unknown, flags: WaitFlags & { wait?: boolean }, command: Command) =>
      withRay(command, async (sdk) => {
        const resumed: string[] = [];
        await forEachTarget(await targetsOf(command, sdk.list), async (name) => {
          note(`Ray cluster ${name} ${(await sdk.resume(name)) ? "is starting again" : "is not paused"}.`);
          resumed.push(name);
        });
        if (flags.wait) await waitForAll(sdk, resumed, flags, command);
      }),
    );

  ray
    .command("down [names...]")
    .description("take clusters down, and return their machines")
    .addOption(selectorOption())
    .option("--wait", "return once they are gone")
    .action((_: unknown, flags: { wait?: boolean }, command: Command) =>
      withRay(command, async (sdk) =>
        forEachTarget(await targetsOf(command, sdk.list), async (name) => {
          const existed = await sdk.down(name, flags);
          note(
            existed ? `Ray cluster ${name} is ${flags.wait ? "" : "going "}down.` : `There is no Ray cluster ${name}.`,
          );
        }),
      ),
    );

  addPodCommands(ray);

  ray
    .command("dashboard <name>")
    .description("print the dashboard's URL and token; forwards a port if it is not exposed")
    .option("--port-forward", "forward a port even if it is exposed")
    .option("--port <port>", "local port for a port-forward (default: any free one)", asCount)
    .addOption(outputOption())
    .action((name: string, flags: RayAccessOptions & { port?: number; output?: OutputFormat }, command: Command) =>
      withRay(command, async (sdk) => {
        const { url, token, forwarded, close } = await sdk.dashboard(name, { ...flags, localPort: flags.port });
        await (flags.output
          ? printData({ url, token, forwarded }, flags.output)
          : printFields({ URL: url, Token: token }));
        if (forwarded) {
          note("Forwarding until you press Ctrl-C.");
          const keepAlive = setInterval(() => {}, 60_000);
          await whenAborted(interrupted());
          clearInterval(keepAlive);
        }
        close();
      }),
    );

  ray
    .command("env <name>")
    .description("write client certificates, and print the variables for Python's ray.init()")
    .option("--days <days>", "lifetime of a new certificate (default: 30)", asCount)
    .option("--force", "issue a new certificate even if the present one is good")
    .addOption(outputOption())
    .action(
      async (name: string, flags: { days?: number; force?: boolean; output?: OutputFormat }, command: Command) => {
        const variables = await withRay(command, (sdk) => sdk.env(name, flags));
        if (variables.RAY_ADDRESS?.includes(".svc:"))
          note("The client endpoint is not exposed: this works only inside the cluster.");
        if (flags.output) return printData(variables, flags.output);
        for (const [key, value] of Object.entries(variables)) print(`export ${key}=${shellQuote(value)}`);
      },
    );
}

function addUpFlags(command: Command): Command {
  addClusterFlags(command)
    .option("--idle-timeout <duration>", "pause it when idle this long; 0 for never (default: 1h with machine types)")
    .addOption(
      new Option("--dry-run [where]", "print the object; client needs no cluster").choices(["client", "server"]),
    )
    .addOption(new Option("--wait", "follow it until it is ready").conflicts("dryRun"));
  return addWaitFlags(command);
}

async function launch(name: string | undefined, flags: UpFlags, command: Command): Promise<void> {
  const asked = await clusterOptions(flags);
  const namespace = connectionOptions(command).namespace ?? asked.namespace;
  const options: RayClusterOptions = { ...asked, name: name ?? asked.name ?? "", namespace };
  if (!options.name) throw new UsageError("give the cluster's name, as an argument or in the file");

  if (flags.dryRun && flags.dryRun !== "server") {
    const { renderCluster } = await import("../ray/client/launch.js");
    const { manifest } = renderCluster(options);
    await printData(manifest, flags.output ?? "yaml");
    if (options.machineTypes) noteQuote(await quoteIfReachable(manifest, namespace, command));
    return;
  }
  await withRay(command, async (sdk) => {
    const mode = { dryRun: flags.dryRun === "server", force: flags.force, keep: flags.file === undefined };
    const launched = await (command.name() === "apply" ? sdk.apply(options, mode) : sdk.up(options, mode));
    if (options.machineTypes && launched.via !== "plain") noteQuote(launched.quote);
    else if (options.machineTypes) note("Machines: none are bought, because no queue runs this cluster.");
    if (mode.dryRun) return printData(launched.manifest, flags.output ?? "yaml");
    if (launched.changes) noteChanges(launched, wordsFor(command, namespace));
    else
      note(
        `Ray cluster ${launched.name} is requested in namespace ${launched.namespace}, ${describeQueueing(launched)}.`,
      );
    if (launched.idleTimeoutMs && !launched.changes) {
      note(`It is paused after ${formatDuration(launched.idleTimeoutMs)} with no work (--idle-timeout).`);
    }
    if (options.auth === "none") note("warning: anyone who can reach its dashboard can run code on it.");
    if (flags.wait) return waitForAll(sdk, [launched.name], { ...flags, namespace }, command);
    if (flags.output) return printData(launched, flags.output);
    note(`Follow it with: ${suggestion("ray", "wait", launched.name, ...wordsFor(command, namespace))}`);
  });
}

function noteChanges({ name, changes = [], needsRestart }: RayLaunch, connection: readonly string[]): void {
  note(`Ray cluster ${name} is ${changes.length > 0 || needsRestart ? "changed" : "unchanged"}.`);
  for (const change of changes) note(`  ${printable(change)}`);
  if (!needsRestart) return;
  const next = (verb: string): string => suggestion("ray", verb, name, ...connection);
  note(`Its running pods stay as they were. To replace them: ${next("pause")} --wait && ${next("resume")}`);
}

export function describeQueueing({ via, queue, manifest }: RayLaunch): string {
  const inQueue = queue ? `through Kueue queue ${queue}` : "";
  if (via !== "appwrapper") return inQueue || `as a plain ${manifest.kind}`;
  return `in a ${manifest.apiVersion.split("/")[1]} AppWrapper ${inQueue}`.trim();
}
