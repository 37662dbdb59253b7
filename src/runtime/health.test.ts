import { expect, it } from "vitest";
import { listen, shutDown } from "../support/server.js";
import { Health } from "./health.js";
import { createLogger } from "./log.js";
import { probeServer } from "./status-servers.js";

it("fails /healthz for a loop that died, but not for one that was stopped", async () => {
  const health = new Health(createLogger("silent"));
  const server = probeServer(health);
  const port = await listen(server, { host: "127.0.0.1", port: 0 }, "probes");
  const probe = async () => (await fetch(`http://127.0.0.1:${port}/healthz`)).status;

  await health.supervise("stopped", Promise.resolve(), AbortSignal.abort());
  expect(await probe()).toBe(200);
  await health.supervise("the watch", Promise.reject(new Error("bug")), new AbortController().signal);
  expect(await probe()).toBe(503);
  await shutDown(server);
});
