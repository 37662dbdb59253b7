import { expect, it, onTestFinished } from "vitest";
import { loadSources, MACHINE_POOLS, NODE_POOLS } from "../../../src/capacity/backends/ocm/catalog.js";
import { OcmClient } from "../../../src/capacity/backends/ocm/client.js";
import { resizePool } from "../../../src/capacity/backends/ocm/pools.js";
import { OCM_TOKEN, OcmServer } from "../../../src/sandbox/stand-ins/ocm/server.js";
import { listen, shutDown } from "../../../src/support/server.js";

const { signal } = new AbortController();

async function setUp(token = OCM_TOKEN) {
  const server = new OcmServer("id", () => {});
  const url = `http://127.0.0.1:${await listen(server.http, { host: "127.0.0.1", port: 0 }, "OCM")}`;
  onTestFinished(() => shutDown(server.http));
  const ocm = new OcmClient({ url, tokenUrl: `${url}/token`, token });
  const call = (method = "GET") => ocm.call(method, "/machine_types", { signal });
  return { server, ocm, call, logins: () => server.requests.filter((request) => request === "POST /token").length };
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

async function offered(cluster) {
  const { server, ocm } = await setUp();
  Object.assign(server, cluster);
  server.pools.set("workers", { id: "workers", replicas: 0, subnet: server.hosted ? "subnet-0a" : undefined });
  const [{ id }] = await ocm.list("/clusters", signal, { search: "external_id = 'id'" });
  const backend = { type: server.hosted ? NODE_POOLS : MACHINE_POOLS, location: id };
  return { server, ocm, backend, sources: await loadSources(ocm, backend, signal) };
}

it("reads a type's GPUs from its name", async () => {
  const { sources } = await offered({});
  expect(Object.fromEntries(sources.map(({ type, size }) => [type, size.gpus]))).toMatchObject({
    "m5.xlarge": 0,
    "g4dn.xlarge": 1,
    "p4d.24xlarge": 8,
  });
});

it.each([
  ["three zones", {}, { zones: 3, markets: ["on-demand", "spot"], gpus: true }],
  ["one zone", { multiAz: false }, { zones: 1, markets: ["on-demand", "spot"], gpus: true }],
  ["Red Hat's cloud account", { ccs: false }, { zones: 3, markets: ["on-demand"], gpus: false }],
  ["a hosted control plane", { hosted: true }, { zones: 1, markets: ["on-demand"], gpus: true }],
])("offers a cluster with %s only pools that OCM accepts", async (_, cluster, expected) => {
  const { server, ocm, backend, sources } = await offered(cluster);
  expect({
    zones: new Set(sources.map(({ zone }) => zone)).size,
    markets: [...new Set(sources.map(({ market }) => market))],
    gpus: sources.some(({ size }) => size.gpus > 0),
  }).toEqual(expected);
  for (const [index, offer] of sources.entries()) {
    const set = `pool-${index}`;
    const claim = { metadata: { name: set }, spec: { backend, set, offer, machines: [] } };
    const { failure } = await resizePool(ocm, claim, { count: 1 }, { signal, cache: { lookup: () => [] } });
    const isSpot = server.pools.get(set)?.aws?.spot_market_options !== undefined;
    expect([failure, isSpot]).toEqual([undefined, offer.market === "spot"]);
  }
});
