import { type Command, InvalidArgumentError, Option } from "commander";
import type { Nim, NimCacheOptions, NimDeployOptions, NimJobOptions } from "../nim/client.js";
import { asCount, asDuration, asList, asPairs } from "./arguments.js";
import { withCluster } from "./connection.js";
import { addCheckCommand } from "./nim-check.js";
import { type OutputFormat, outputOption, printData, printList, printManifests } from "./output.js";
import { note, print, printable } from "./terminal.js";

type Output = { output?: OutputFormat };
type Tolerations = NonNullable<NimDeployOptions["tolerations"]>;
type PodFlags = Output & { toleration?: Tolerations; timeout?: number };
type CacheFlags = Omit<NimCacheOptions, "model"> & PodFlags & { profile?: string[] };
type DeployFlags = Omit<NimDeployOptions, "model"> & PodFlags & { startupTimeout?: number; wait?: boolean };

export function addNimCommands(program: Command): void {
  const nim = program.command("nim").description("check NVIDIA keys and serve NIM models");
  const account = (): Option =>
    new Option("--account <[namespace/]name>", "Account to use (default: the one in your namespace)");

  addCheckCommand(nim);

  nim
    .command("models")
    .description("list the models that an Account offers")
    .argument("[words...]", "show only models that mention all of these")
    .addOption(account())
    .addOption(outputOption())
    .action(async (words: string[], flags: Output & { account?: string }, command: Command) => {
      await printList(
        await withNim(command, (client) => client.models({ account: flags.account, search: words.join(" ") })),
        {
          format: flags.output,
          empty: "No model matches.",
          columns: {
            NAME: ({ name }) => name,
            LATEST: ({ latestTag }) => latestTag,
            UPDATED: ({ updatedDate }) => updatedDate.slice(0, 10),
            DESCRIPTION: ({ shortDescription }) => shortDescription.replace(/(?<=^.{69}).{2,}/s, "…"),
          },
        },
      );
    });

  const running = (name: string, description: string): Command =>
    nim
      .command(name)
      .description(description)
      .argument("<model>", 'a name from "slipway nim models"')
      .addOption(account())
      .option("--tag <tag>", "image tag (default: the latest)")
      .option("--registry <host>", "mirror to pull from")
      .option("--env <key=value>", "environment variable; may be repeated", asPairs)
      .option("--node-selector <key=value>", "node label to require; may be repeated", asPairs)
      .option("--toleration <key[=value][:effect]>", "taint to tolerate; may be repeated", asTolerations)
      .option("--timeout <duration>", "give up waiting after this long (default: 1h)", asDuration)
      .addOption(outputOption());
  const storing = (name: string, description: string): Command =>
    running(name, description)
      .option("--name <name>", "name of the deployment (default: from the model's)")
      .option("--claim <name>", "existing PersistentVolumeClaim for the model cache")
      .option("--sub-path <path>", "directory within the claim")
      .option("--storage-size <quantity>", "size of a new claim (default: 50Gi)")
      .option("--storage-class <name>", "class of a new claim");

  running("profiles", "list a model's builds, which a Job reads from its image").action(
    async (model: string, flags: PodFlags, command: Command) => {
      await printList(await withNim(command, (client) => client.profiles({ ...flags, ...podOptions(flags), model })), {
        format: flags.output,
        empty: "The model has no profile.",
        columns: {
          ID: ({ id }) => id.slice(0, 12),
          GPUS: ({ gpus }) => String(gpus ?? ""),
          GPU: ({ tags }) => tags.gpu ?? "any",
          ENGINE: ({ tags }) => tags.llm_engine ?? tags.backend ?? "",
          PRECISION: ({ tags }) => tags.precision ?? "",
          GOAL: ({ tags }) => tags.profile ?? "",
          LORA: ({ tags }) => tags.feat_lora ?? "",
        },
      });
    },
  );

  storing("cache", "download a model to a volume, in a Job that holds no GPU")
    .option("--profile <ids>", 'IDs from "slipway nim profiles", separated by commas, or "all"', asList)
    .action(async (model: string, flags: CacheFlags, command: Command) => {
      const options = { ...flags, ...podOptions(flags), model, profiles: flags.profile };
      const { warnings, ...cache } = await withNim(command, (client) => client.cache(options));
      warn(warnings);
      if (flags.output) return printData(cache, flags.output);
      print(`PersistentVolumeClaim/${cache.claim} holds ${printable(cache.image)}`);
    });

  storing("deploy", "serve a model with KServe, inside the cluster")
    .option("--profile <id>", 'an ID from "slipway nim profiles" (default: the cached one, else the NIM chooses)')
    .option("--gpus <count>", "GPUs for each replica (default: what the profile needs, else 1)", asCount)
    .option("--replicas <count>", "replicas (default: 1)", asCount)
    .option("--cpu <quantity>", "CPU for each replica (default: 2 for each GPU, with a limit of 8)")
    .option("--memory <quantity>", "memory for each replica (default: 12Gi for each GPU, with a limit of 32Gi)")
    .option("--shared-memory <quantity>", "size of /dev/shm (default: 8Gi for each GPU)")
    .option("--machine-types <type>", 'fill the cache, then get machines of this type, or "auto"', asList)
    .option("--expose", "publish the model outside the cluster, behind the platform's login")
    .option("--allow-unauthenticated", "with --expose: publish it with no login")
    .option("--startup-timeout <duration>", "time allowed for the first start (default: 30m)", asDuration)
    .option("--wait", "wait until the model is served, and print its URL")
    .addOption(new Option("--dry-run", "have the server check the objects, and print them").conflicts("wait"))
    .action((model: string, flags: DeployFlags, command: Command) =>
      withNim(command, (client) => deploy(client, model, flags)),
    );

  nim
    .command("list")
    .description("list the deployed models, and who can call them")
    .addOption(outputOption())
    .action(async (flags: Output, command: Command) => {
      await printList(await withNim(command, (client) => client.list()), {
        format: flags.output,
        empty: "No model is deployed.",
        columns: {
          NAME: ({ name }) => name,
          MODEL: ({ model }) => model,
          STATE: ({ state }) => state,
          GPUS: ({ gpus, replicas }) => String(gpus * replicas),
          ACCESS: ({ access }) => access,
          DETAIL: ({ url, message }) => url ?? message,
        },
      });
    });

  nim
    .command("recheck")
    .description("have the operator check an Account's key, and fetch its catalog, now")
    .addOption(account())
    .action(async (flags: { account?: string }, command: Command) => {
      const [namespace, name] = (await withNim(command, (client) => client.recheck(flags))).split("/");
      print(`Asked for a check. See the result with: slipway explain nim/${name} -n ${namespace}`);
    });

  nim
    .command("undeploy")
    .description("stop serving a model, and return its machines")
    .argument("<name>")
    .option("--keep-cache", "keep the claim that holds the downloaded model (the default)")
    .addOption(new Option("--delete-cache", "delete that claim too").conflicts("keepCache"))
    .action(async (name: string, flags: { deleteCache?: boolean }, command: Command) => {
      const deleted = await withNim(command, (client) => client.undeploy(name, { keepCache: !flags.deleteCache }));
      if (deleted.length === 0) note(`${name} is not deployed.`);
      for (const object of deleted) print(`${object} deleted`);
      if (deleted.length > 0 && !flags.deleteCache)
        note(`Its cache is kept. To delete that: slipway nim undeploy ${name} --delete-cache`);
    });
}

async function withNim<T>(command: Command, work: (nim: Nim) => Promise<T>): Promise<T> {
  const { createNim } = await import("../nim/client.js");
  return withCluster(command, (client) => work(createNim(client)));
}

function podOptions({ toleration, timeout }: PodFlags): NimJobOptions {
  return { tolerations: toleration, timeoutMs: timeout, onProgress: (reason) => note(`Waiting: ${printable(reason)}`) };
}

function warn(warnings: readonly string[]): void {
  for (const warning of warnings) note(`Warning: ${printable(warning)}`);
}

async function deploy(nim: Nim, model: string, flags: DeployFlags): Promise<void> {
  const options = { ...flags, ...podOptions(flags), model, startupTimeoutMs: flags.startupTimeout };
  const { name, image, profile, objects, warnings } = await nim.deploy(options);
  warn(warnings);
  if (flags.dryRun) return printManifests(objects, flags.output);
  for (const { kind, metadata } of objects) note(`${kind}/${metadata.name} created`);
  const { url, example } = flags.wait ? await nim.waitUntilReady(name, options) : {};
  if (flags.output) return printData({ name, image, profile, url }, flags.output);
  note(example ? `Try it:\n${printable(example)}` : `Follow it with: slipway explain model/${name}`);
  print(printable(url ?? name));
}

function asTolerations(text: string, earlier: Tolerations = []): Tolerations {
  const [, key, value, effect] =
    /^([^=:]+)(?:=([^:]*))?(?::(NoSchedule|PreferNoSchedule|NoExecute))?$/.exec(text) ?? [];
  if (!key) throw new InvalidArgumentError("Give KEY[=VALUE][:NoSchedule|PreferNoSchedule|NoExecute].");
  return [...earlier, { key, operator: value === undefined ? "Exists" : "Equal", value, effect }];
}
