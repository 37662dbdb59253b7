// `ray shell` and `ray cp`, which go into a cluster's pod.
import { on, once } from "node:events";
import type { Command } from "commander";
import type { RayExecOptions } from "../ray/client/call-types.js";
import { UsageError } from "./failure.js";
import { withRay } from "./ray-flags.js";

const POD_FLAG = ["--pod <name>", "one of the cluster's pods (default: the head)"] as const;
const SHELL = 'exec "$(command -v bash || echo sh)"';

export function addPodCommands(ray: Command): void {
  ray
    .command("shell <name> [command...]")
    .description("open a shell in a cluster's head, or run a command there and exit with its code")
    .usage("NAME [options] [-- COMMAND...]")
    .option(...POD_FLAG)
    .action((name: string, words: string[], { pod }: { pod?: string }, command: Command) =>
      withRay(command, async (sdk) => {
        const { stdin, stdout } = process;
        const run = (program: readonly string[], streams: RayExecOptions): Promise<number> =>
          sdk.exec(name, program, { pod, onOutput, ...streams });
        // One word is a whole shell command, as in `-- "a && b"`.
        const program = words.length > 1 ? words : ["sh", "-c", words[0] ?? SHELL];
        if (words.length > 0 && !(stdin.isTTY && stdout.isTTY)) {
          process.exitCode = await run(program, {});
        } else if (stdin.isTTY) {
          stdin.setRawMode(true);
          const session = run(["env", `TERM=${process.env.TERM ?? "xterm"}`, ...program], {
            input: stdin,
            terminal: sizes(),
          });
          process.exitCode = await session.finally(() => stdin.setRawMode(false).destroy());
        } else {
          // The exec API cannot signal the end of a piped script, so an `exit` is appended to it.
          process.exitCode = await run(program, { input: followedBy(stdin, "\nexit\n") }).finally(() =>
            stdin.destroy(),
          );
        }
      }),
    );

  ray
    .command("cp <from> <to>")
    .description("copy a file or directory to or from a cluster's head; write its side as NAME:PATH")
    .option(...POD_FLAG)
    .action((from: string, to: string, { pod }: { pod?: string }, command: Command) => {
      const [source, target] = [remoteOf(from), remoteOf(to)];
      if (source && !target) return withRay(command, (sdk) => sdk.download(source.name, source.path, to, { pod }));
      if (target && !source) return withRay(command, (sdk) => sdk.upload(target.name, from, target.path, { pod }));
      throw new UsageError("write exactly one side as NAME:PATH, as in: slipway ray cp demo:/results ./results");
    });
}

function remoteOf(text: string): { name: string; path: string } | undefined {
  const [, name, path = ""] = /^([a-z][-a-z0-9]*):(.*)$/s.exec(text) ?? [];
  return name === undefined ? undefined : { name, path };
}

function onOutput(bytes: Uint8Array, stream: "stdout" | "stderr"): unknown {
  return process[stream].write(bytes) || once(process[stream], "drain");
}

async function* sizes(): AsyncGenerator<{ columns: number; rows: number }> {
  const { stdout } = process;
  yield { columns: stdout.columns, rows: stdout.rows };
  for await (const _ of on(stdout, "resize")) yield { columns: stdout.columns, rows: stdout.rows };
}

async function* followedBy(input: AsyncIterable<Uint8Array>, last: string): AsyncGenerator<Uint8Array> {
  yield* input;
  yield Buffer.from(last);
}
