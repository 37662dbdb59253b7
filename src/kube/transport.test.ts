import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { createServer as createProxy } from "node:http";
import { createServer } from "node:https";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { createAuthority, issueCertificate } from "../support/certificates.js";
import { listen, shutDown } from "../support/server.js";
import { Transport } from "./transport.js";

const authority = await createAuthority({ commonName: "ca", lifetimeMs: 3_600_000 });
const pair = await issueCertificate({ commonName: "api", hosts: ["127.0.0.1"], lifetimeMs: 3_600_000 }, authority);
const loopback = { host: "127.0.0.1", port: 0 };
const get = { method: "GET", path: "/api" };

/** A transport to a scripted server. `handle` also gets the number of the request, from 1. */
async function transportTo(handle, { user = {}, cluster = {} } = {}) {
  const requests = [];
  const server = createServer(pair, (request, response) => handle(request, response, requests.push(request)));
  const url = `https://127.0.0.1:${await listen(server, loopback, "test")}`;
  const trusted = { server: url, "certificate-authority-data": btoa(authority.cert), ...cluster };
  const transport = new Transport({ server: url, namespace: "default", extensions: {}, cluster: trusted, user });
  onTestFinished(() => {
    transport.close();
    return shutDown(server);
  });
  return { transport, requests };
}

const echoToken = (request, response) => response.end(JSON.stringify(request.headers.authorization));

it("rereads the token file after a 401", async () => {
  const directory = await mkdtemp(join(tmpdir(), "slipway-token-"));
  onTestFinished(() => rm(directory, { recursive: true }));
  const tokenFile = join(directory, "token");
  await writeFile(tokenFile, "old\n");
  const { transport } = await transportTo(
    (request, response, n) => (n === 2 ? response.writeHead(401).end() : echoToken(request, response)),
    { user: { tokenFile } },
  );
  expect(await transport.json(get)).toBe("Bearer old");
  await writeFile(tokenFile, "new\n");
  expect(await transport.json(get)).toBe("Bearer new");
});

const idToken = `e30.${btoa(JSON.stringify({ exp: 4_000_000_000 }))}.signature`;

it.each([
  ["a token", { token: "plain" }, "Bearer plain"],
  ["a password", { username: "a", password: "b" }, `Basic ${btoa("a:b")}`],
  ["an auth provider", { "auth-provider": { name: "oidc", config: { "id-token": idToken } } }, `Bearer ${idToken}`],
])("logs in with %s", async (_, user, header) => {
  const { transport } = await transportTo(echoToken, { user });
  expect(await transport.json(get)).toBe(header);
});

it("gets a token from an exec plugin", async () => {
  const args = ["-p", 'JSON.stringify({ status: { token: "from-plugin" } })'];
  const { transport } = await transportTo(echoToken, { user: { exec: { command: process.execPath, args } } });
  expect(await transport.json(get)).toBe("Bearer from-plugin");
});

it.each([
  ["one that has not expired", "2999-01-01T00:00:00Z", 1],
  ["one that has", "2000-01-01T00:00:00Z", 2],
])("keeps or renews a plugin's token: %s", async (_what, expirationTimestamp, distinct) => {
  const args = ["-c", `echo '{"status":{"token":"'$$'","expirationTimestamp":"${expirationTimestamp}"}}'`];
  const { transport } = await transportTo(echoToken, { user: { exec: { command: "sh", args } } });
  expect(new Set([await transport.json(get), await transport.json(get)]).size).toBe(distinct);
});

it("tells a plugin about the cluster if it asks, and passes on the hint for one that is missing", async () => {
  const args = ["-c", `echo '{"status":{"token":"'$(printf %s "$KUBERNETES_EXEC_INFO" | base64 | tr -d '\\n')'"}}'`];
  const { transport } = await transportTo(echoToken, {
    user: { exec: { command: "sh", args, provideClusterInfo: true } },
  });
  expect(JSON.parse(atob((await transport.json<string>(get)).slice("Bearer ".length))).spec).toEqual({
    interactive: expect.any(Boolean),
    cluster: transport.connection.cluster,
  });
  const other = await transportTo(echoToken, {
    user: { exec: { command: "slipway-no-such-plugin", installHint: "Install it." } },
  });
  await expect(other.transport.json(get)).rejects.toMatchObject({
    message: expect.stringContaining("is not installed"),
    hint: "Install it.",
  });
});

it("does not quote what a broken plugin printed", async () => {
  const { transport } = await transportTo(echoToken, {
    user: { exec: { command: process.execPath, args: ["-p", "'hunter2'"] } },
  });
  await expect(transport.json(get)).rejects.toThrow(/: the exec plugin did not print JSON$/);
});

it("goes through the kubeconfig's proxy, on one connection", async () => {
  const tunnels = [];
  const proxy = createProxy().on("connect", (request, socket) => {
    const upstream = connect(Number(request.url.split(":")[1]), "127.0.0.1", () =>
      socket.write("HTTP/1.1 200 OK\r\n\r\n"),
    );
    for (const end of [socket, upstream]) end.on("error", () => {});
    tunnels.push(socket.pipe(upstream).pipe(socket));
  });
  onTestFinished(() => void proxy.close());
  const cluster = { "proxy-url": `http://127.0.0.1:${await listen(proxy, loopback, "proxy")}` };
  const { transport } = await transportTo(echoToken, { cluster, user: { token: "t" } });
  expect([await transport.json(get), await transport.json(get)]).toEqual(["Bearer t", "Bearer t"]);
  expect(tunnels).toHaveLength(1);
});

it("verifies the server's certificate", async () => {
  const { transport, requests } = await transportTo(echoToken, {
    cluster: { "certificate-authority-data": undefined },
  });
  await expect(transport.json(get)).rejects.toMatchObject({
    name: "ConnectionError",
    hint: expect.stringContaining("certificate"),
  });
  expect(requests).toEqual([]);
});

it.each([
  [429, { "retry-after": "0" }, 11],
  [503, { "retry-after": "0" }, 11],
  [500, {}, 1],
  [401, {}, 2],
])("gives up on %d %j after %d attempts", async (status, headers, attempts) => {
  const { transport, requests } = await transportTo((_request, response) => response.writeHead(status, headers).end());
  await expect(transport.json({ ...get, method: "POST" })).rejects.toMatchObject({ status });
  expect(requests).toHaveLength(attempts);
});

it.each([
  ["GET", "answered"],
  ["POST", "ConnectionError"],
])("after a reset, %s ends as %s", async (method, outcome) => {
  const { transport } = await transportTo((request, response, n) =>
    n === 1 ? request.socket.destroy() : response.end('"answered"'),
  );
  expect(await transport.json({ ...get, method }).catch((error) => error.name)).toBe(outcome);
});

it("times out a request that gets no answer", async () => {
  const { transport } = await transportTo(() => {});
  await expect(transport.json({ ...get, timeoutMs: 20 })).rejects.toThrow("no answer");
});

it("keeps the request timeout off an open stream", async () => {
  const open = [];
  const { transport } = await transportTo(
    (_request, response, n) => n === 1 && open.push(response) && response.flushHeaders(),
  );
  const stream = await transport.stream({ ...get, timeoutMs: 1000 });
  const other = await transportTo(() => {});
  await expect(other.transport.json({ ...get, timeoutMs: 1000 })).rejects.toThrow("no answer");
  open[0].end("still here");
  expect(Buffer.concat(await stream.toArray()).toString()).toBe("still here");
});
