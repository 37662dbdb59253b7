import { expect, it, onTestFinished } from "vitest";
import { OcmClient } from "../../../src/capacity/backends/ocm/client.js";
import { OCM_TOKEN, OcmServer } from "../../../src/sandbox/stand-ins/ocm/server.js";
import { listen, shutDown } from "../../../src/support/server.js";

const { signal } = new AbortController();

async function setUp(token = OCM_TOKEN) {
  const server = new OcmServer("id", () => {});
  const url = `http://127.0.0.1:${await listen(server.http, { host: "127.0.0.1", port: 0 }, "OCM")}`;
  onTestFinished(() => shutDown(server.http));
  const ocm = new OcmClient({ url, tokenUrl: `${url}/token`, token });
  const call = (method = "GET") => ocm.call(method, "/machine_types", { signal });
  return { server, call, logins: () => server.requests.filter((request) => request === "POST /token").length };
}

it("logs in once for many calls, and once more after a 401", async () => {
  const { server, call, logins } = await setUp();
  await Promise.all([call(), call(), call()]);
  expect(logins()).toBe(1);
  server.accessTokens.clear();
  await call();
  expect(logins()).toBe(2);
});

it("uses a stored access token as it is", async () => {
  const token = `e30.${Buffer.from('{"typ":"Bearer"}').toString("base64url")}.signature`;
  const { server, call, logins } = await setUp(token);
  server.accessTokens.add(token);
  await call();
  expect(logins()).toBe(0);
});

it("does not repeat a token that the service quotes back", async () => {
  const { call } = await setUp("wrong-secret");
  await expect(call()).rejects.toThrow(/^cannot log in to OCM: the token service answered 400 \(invalid_grant\)$/);
});

it.each([
  ["GET", 500, true],
  ["POST", 429, true],
  ["POST", 503, true],
  ["POST", 500, false],
  ["GET", 403, false],
])("%s that is answered %i is repeated: %s", async (method, status, repeated) => {
  const { server, call } = await setUp();
  server.faults.push({ method, status });
  expect((await Promise.allSettled([call(method)]))[0].status).toBe(repeated ? "fulfilled" : "rejected");
});
