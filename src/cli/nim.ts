import { type Command, InvalidArgumentError, Option } from "commander";
import type { Nim, NimCheckOptions, NimDeployOptions } from "../nim/client.js";
import { InvalidInputError } from "../support/errors.js";
import { asCount, asDuration, asPairs } from "./arguments.js";
import { interrupted, withCluster } from "./connection.js";
import { UsageError } from "./failure.js";
import { type OutputFormat, outputOption, printData, printList, printManifests } from "./output.js";
import { note, paint, print, printable } from "./terminal.js";

type Output = { output?: OutputFormat };
type Tolerations = NonNullable<NimDeployOptions["tolerations"]>;
type CheckFlags = Omit<NimCheckOptions, "key"> & Output & { keyStdin?: boolean; secret?: string; debug?: boolean };
type DeployFlags = Omit<NimDeployOptions, "model"> &
  Output & { toleration?: Tolerations; startupTimeout?: number; wait?: boolean; timeout?: number };

export function addNimCommands(program: Command): void {
  const nim = program.command("nim").description("check NVIDIA keys and serve NIM models");
  const account = (): Option =>
    new Option("--account <[namespace/]name>", "Account to use (default: the one in your namespace)");

  nim
    .command("check")
    .description("check an NGC key against NVIDIA; needs no cluster. The key comes from $NGC_API_KEY unless told")
    .option("--key-stdin", "read the key from standard input")
    .addOption(new Option("--secret <name>", "read the key from this Secret").conflicts("keyStdin"))
    .option("--model <name>", "ask about this model alone")
    .option("--validate-all", "also try to pull every model's manifest")
    .option("--api-url <url>", "instead of NVIDIA's API")
    .option("--registry-url <url>", "instead of NVIDIA's registry")
    .option("--auth-url <url>", "instead of NVIDIA's token service")
    .option("--ca-file <file>", "CA bundle to trust in addition")
    .option("--debug", "print each URL and status")
    .addOption(outputOption())
    .action(check);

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

  nim
    .command("deploy")
    .description("serve a model with KServe")
    .argument("<model>", 'a name from "slipway nim models"')
    .addOption(account())
    .option("--tag <tag>", "image tag (default: the latest)")
    .option("--name <name>", "name of the deployment (default: from the model's)")
    .option("--gpus <count>", "GPUs for each replica (default: 1)", asCount)
    .option("--replicas <count>", "replicas (default: 1)", asCount)
    .option("--cpu <quantity>", "CPU for each replica")
    .option("--memory <quantity>", "memory for each replica")
    .option("--env <key=value>", "environment variable; may be repeated", asPairs)
    .option("--node-selector <key=value>", "node label to require; may be repeated", asPairs)
    .option("--toleration <key[=value][:effect]>", "taint to tolerate; may be repeated", asTolerations)
    .option("--claim <name>", "existing PersistentVolumeClaim for the model cache")
    .option("--sub-path <path>", "directory within the claim")
    .option("--storage-size <quantity>", "size of a new claim (default: 50Gi)")
    .option("--storage-class <name>", "class of a new claim")
    .option("--registry <host>", "mirror to pull from")
    .option("--startup-timeout <duration>", "time allowed for the first start (default: 30m)", asDuration)
    .option("--wait", "wait until the model is served, and print its URL")
    .option("--timeout <duration>", "give up waiting after this long", asDuration)
    .addOption(new Option("--dry-run", "have the server check the objects, and print them").conflicts("wait"))
    .addOption(outputOption())
    .action((model: string, flags: DeployFlags, command: Command) =>
      withNim(command, (client) => deploy(client, model, flags)),
    );

  nim
    .command("undeploy")
    .description("stop serving a model")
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

async function deploy(nim: Nim, model: string, flags: DeployFlags): Promise<void> {
  const { name, image, objects, warnings } = await nim.deploy({
    ...flags,
    model,
    tolerations: flags.toleration,
    startupTimeoutMs: flags.startupTimeout,
  });
  for (const warning of warnings) note(`Warning: ${printable(warning)}`);
  if (flags.dryRun) return printManifests(objects, flags.output);
  for (const { kind, metadata } of objects) note(`${kind}/${metadata.name} created`);
  const onProgress = (reason: string): void => note(`Waiting: ${printable(reason)}`);
  const { url } = flags.wait
    ? await nim.waitUntilReady(name, { timeoutMs: flags.timeout, onProgress })
    : { url: undefined };
  if (flags.output) return printData({ name, image, url }, flags.output);
  print(printable(url ?? name));
}

async function check(flags: CheckFlags, command: Command): Promise<void> {
  const { checkNimKey } = await import("../nim/client.js");
  const key = await readKey(flags, command);
  const onRequest = (url: string, status: number | undefined): void => note(`${status ?? "no reply"} ${url}`);
  const results = await checkNimKey({
    ...flags,
    key,
    signal: interrupted(),
    onRequest: flags.debug ? onRequest : undefined,
  });
  if (results.some(({ result }) => result === "failed")) process.exitCode = 1;
  if (flags.output) return printData(results, flags.output);
  for (const { check: name, result, message, details } of results) {
    const colour = ({ passed: "green", failed: "red", skipped: "dim" } as const)[result];
    print(
      `${paint(colour, result.padEnd(7), process.stdout)}  ${name.padEnd(10)}  ${printable([message, ...details].join("\n    "))}`,
    );
  }
}

// Never from an argument, which every user of the machine can see.
async function readKey({ keyStdin, secret }: CheckFlags, command: Command): Promise<string> {
  if (keyStdin) return (await import("../support/files.js")).readText("-", 64 * 1024);
  if (secret) {
    const { Secrets, secretValue } = await import("../api/core.js");
    const found = await withCluster(command, (client) =>
      client.get(Secrets, { name: secret, namespace: client.namespace }),
    );
    const key = secretValue(found, "api_key") ?? secretValue(found, "NGC_API_KEY");
    if (!key) throw new InvalidInputError(`the Secret ${secret} has neither api_key nor NGC_API_KEY`);
    return key;
  }
  if (process.env.NGC_API_KEY) return process.env.NGC_API_KEY;
  throw new UsageError("no key was given", { hint: "Set NGC_API_KEY, or pass --key-stdin or --secret NAME." });
}

function asTolerations(text: string, earlier: Tolerations = []): Tolerations {
  const [, key, value, effect] =
    /^([^=:]+)(?:=([^:]*))?(?::(NoSchedule|PreferNoSchedule|NoExecute))?$/.exec(text) ?? [];
  if (!key) throw new InvalidArgumentError("Give KEY[=VALUE][:NoSchedule|PreferNoSchedule|NoExecute].");
  return [...earlier, { key, operator: value === undefined ? "Exists" : "Equal", value, effect }];
}
