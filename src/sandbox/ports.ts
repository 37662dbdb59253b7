import { randomInt } from "node:crypto";
import { createServer } from "node:net";
import { SlipwayError } from "../support/errors.js";
import { listen } from "../support/server.js";

export const LOOPBACK = "127.0.0.1";

const handedOut = new Set<number>();

/**
 * A free loopback port for another program to bind. It lies below the range that the kernel gives to outgoing
 * connections, one of which could otherwise take it first, or while its server restarts.
 */
export async function freePort(): Promise<number> {
  for (let attempt = 0; attempt < 200; attempt++) {
    const port = randomInt(11_000, 32_768);
    if (handedOut.has(port)) continue;
    handedOut.add(port);
    const server = createServer();
    if (!(await listen(server, { host: LOOPBACK, port }, "a probe").catch(() => undefined))) continue;
    await new Promise((resolve) => server.close(resolve));
    return port;
  }
  throw new SlipwayError(`found no free port on ${LOOPBACK}`);
}
