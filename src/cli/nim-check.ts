import { type Command, Option } from "commander";
import type { NimCheckOptions } from "../nim/client.js";
import { InvalidInputError } from "../support/errors.js";
import { interrupted, withCluster } from "./connection.js";
import { UsageError } from "./failure.js";
import { type OutputFormat, outputOption, printData } from "./output.js";
import { note, paint, print, printable } from "./terminal.js";

type CheckFlags = Omit<NimCheckOptions, "key"> & {
  output?: OutputFormat;
  keyStdin?: boolean;
  secret?: string;
  debug?: boolean;
};

export function addCheckCommand(nim: Command): void {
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

// The key is never read from an argument, which every user of the machine can see.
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
