import { existsSync } from "node:fs";
import { realpath, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { connect } from "node:net";
import { dirname, join } from "node:path";
import { pipeline } from "node:stream";
import { expect, onTestFinished } from "vitest";
import { cacheDirectory, findProgram } from "../../src/sandbox/programs/find.js";
import { listen } from "../../src/support/server.js";
import { run } from "../support/index.js";

const REQUIREMENT = "codeflare-sdk==0.38.2";
// The SDK states no upper bound, but cannot build a cluster with version 37.
const KUBERNETES = "kubernetes<36";

/** A Python that has the SDK. The first call installs it from PyPI, into a virtual environment in Slipway's cache. */
export async function pythonWithSdk(): Promise<string> {
  if (process.env.SLIPWAY_CODEFLARE_PYTHON) return process.env.SLIPWAY_CODEFLARE_PYTHON;
  const directory = join(cacheDirectory(), REQUIREMENT.replace("==", "-"));
  const [python, installed] = [join(directory, "bin", "python"), join(directory, "installed")];
  if (existsSync(installed)) return python;
  const base = join(dirname(await realpath(await findProgram("ray"))), "python3");
  for (const [program, ...args] of [
    [base, "-m", "venv", "--clear", directory],
    [python, "-m", "pip", "install", "--quiet", "--no-compile", REQUIREMENT, KUBERNETES],
  ]) {
    const result = await run(program, args);
    expect(result, result.stderr).toMatchObject({ code: 0 });
  }
  await writeFile(installed, "");
  return python;
}

/** A Route's URL has no port, and only root may listen on 443. This proxy sends every tunnel to the router instead. */
export async function proxyTo(routerPort: number, apiPort: number): Promise<string> {
  const server = createServer((_request, response) => response.writeHead(405).end());
  server.on("connect", (request, socket) => {
    // Python's Kubernetes client ignores NO_PROXY, so its calls come here too.
    const port = request.url === `127.0.0.1:${apiPort}` ? apiPort : routerPort;
    const target = connect(port, "127.0.0.1", () => socket.write("HTTP/1.1 200 OK\r\n\r\n"));
    pipeline(socket, target, socket, () => undefined);
  });
  onTestFinished(() => void server.close());
  return `http://127.0.0.1:${await listen(server, { host: "127.0.0.1", port: 0 }, "the proxy to the router")}`;
}
