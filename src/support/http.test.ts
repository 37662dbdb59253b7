import { createServer as createProxy } from "node:http";
import { createServer } from "node:https";
import { connect } from "node:net";
import { afterAll, afterEach, expect, it, vi } from "vitest";
import { createAuthority, issueCertificate } from "./certificates.js";
import { HttpClient, isPrivateChannel } from "./http.js";
import { listen, shutDown } from "./server.js";

const loopback = { host: "127.0.0.1", port: 0 };
const authority = await createAuthority({ commonName: "ca", lifetimeMs: 3_600_000 });
const pair = await issueCertificate({ commonName: "it", hosts: ["127.0.0.1"], lifetimeMs: 3_600_000 }, authority);
const server = createServer(pair, (request, response) => {
  if (request.url === "/stall") response.write("half");
  else response.end(request.url === "/big" ? "x".repeat(4096) : "ok");
});
const port = await listen(server, loopback, "test");

let tunnels = 0;
const proxy = createProxy().on("connect", (_request, socket) => {
  tunnels++;
  const upstream = connect(port, "127.0.0.1", () => socket.write("HTTP/1.1 200 OK\r\n\r\n"));
  for (const end of [socket, upstream]) end.on("error", () => {});
  socket.pipe(upstream).pipe(socket);
});
const proxyUrl = `http://127.0.0.1:${await listen(proxy, loopback, "proxy")}`;

afterEach(() => void vi.unstubAllEnvs());
afterAll(() => Promise.all([shutDown(server), shutDown(proxy)]));

async function get(path, { ca = authority.cert, timeoutMs = 20_000 } = {}) {
  const client = new HttpClient(ca);
  try {
    return (
      await client.send({ url: new URL(`https://127.0.0.1:${port}${path}`), timeoutMs, maxBytes: 1024 })
    ).body.toString();
  } finally {
    client.close();
  }
}

it("trusts an extra CA only when given it", async () => {
  expect(await get("/")).toBe("ok");
  await expect(get("/?key=secret", { ca: "" })).rejects.toThrow(/^127.0.0.1:\d+: unable to verify/);
});

it("bounds size and time", async () => {
  await expect(get("/big")).rejects.toThrow("limit of 1 KiB");
  await expect(get("/stall", { timeoutMs: 50 })).rejects.toThrow("no answer");
});

it.each([
  ["", 1],
  ["127.0.0.1", 0],
])("with a proxy and NO_PROXY=%j opens %d tunnels", async (noProxy, expected) => {
  tunnels = 0;
  for (const name of ["https_proxy", "HTTPS_PROXY"]) vi.stubEnv(name, proxyUrl);
  for (const name of ["no_proxy", "NO_PROXY"]) vi.stubEnv(name, noProxy);
  expect([await get("/"), tunnels]).toEqual(["ok", expected]);
});

it.each([
  ["https://example.test", true],
  ["http://127.0.0.1:8080", true],
  ["http://127.0.0.1.example.test", false],
  ["example.test", false],
])("%s may carry a credential: %s", (url, expected) => expect(isPrivateChannel(url)).toBe(expected));
