// The process behind `slipway sandbox up`. It hosts the stand-ins and is the parent of everything else.
import { randomBytes } from "node:crypto";
import { createServer } from "node:http";
import { openScope, whenAborted } from "../../support/async.js";
import { messageOf, SlipwayError } from "../../support/errors.js";
import { listen, shutDown } from "../../support/server.js";
import { LOOPBACK } from "../ports.js";
import { type Sandbox, type SandboxOptions, startSandbox } from "../sandbox.js";
import type { ReadySandbox, SupervisorMessage } from "./control.js";
import { claimDirectory } from "./directory.js";

/** Starts a console on the sandbox, and returns its URL. */
type ConsoleHost = (sandbox: Sandbox, signal: AbortSignal) => Promise<string>;

export async function supervise(options: SandboxOptions, stop: AbortSignal, serveConsole?: ConsoleHost): Promise<void> {
  const { directory } = options;
  const { signal, close } = openScope(stop);
  const token = randomBytes(24).toString("hex");
  let sandbox: Sandbox | undefined;
  let consoleUrl: string | undefined;
  // Nobody would know of a sandbox whose command was killed before it was ready.
  process.once("disconnect", () => sandbox ?? close());

  const server = createServer(async ({ headers, method }, response) => {
    if (headers.authorization !== `Bearer ${token}`) return void response.writeHead(401).end();
    if (method !== "DELETE") {
      return void response.end(
        JSON.stringify(sandbox ? { ...describe(sandbox), consoleUrl } : { state: "starting", directory }),
      );
    }
    close();
    await finished;
    response.end(JSON.stringify({ state: "stopped", directory }));
  });
  const run = async (): Promise<void> => {
    const port = await listen(server, { host: LOOPBACK, port: 0 }, "the sandbox's controls");
    await claimDirectory(directory, { port, token });
    const onProgress = (message: string): void => void tell({ type: "progress", message });
    sandbox = await startSandbox({ ...options, signal, onProgress });
    consoleUrl = await serveConsole?.(sandbox, signal);
    await tell({ type: "ready", status: { ...describe(sandbox), consoleUrl } });
    await whenAborted(signal);
    await sandbox.stop();
  };
  const finished = run().catch((error: unknown) =>
    tell({ type: "failed", message: messageOf(error), hint: error instanceof SlipwayError ? error.hint : undefined }),
  );
  await finished;
  await shutDown(server, 2000);
}

function tell(message: SupervisorMessage): Promise<void> {
  return new Promise((resolve) => (process.connected ? process.send?.(message, () => resolve()) : resolve()));
}

function describe({ plane, platform, userKubeconfig, operator, ray }: Sandbox): ReadySandbox {
  const { directory, server, adminKubeconfig } = plane;
  const processes = [...operator.processes.values()];
  const health = processes.length > 0 && processes.every(({ running }) => running) ? "running" : "stopped";
  return { state: "running", directory, platform, server, adminKubeconfig, userKubeconfig, operator: health, ray };
}
