import { once } from "node:events";
import { createServer } from "node:http";
import { createServer as createSecureServer } from "node:https";
import { describe, expect, it, onTestFinished } from "vitest";
import { WebSocket, WebSocketServer } from "ws";
import { Services } from "../../../src/api/core.js";
import { Pods } from "../../../src/api/pod.js";
import { admittedHosts, Routes } from "../../../src/api/route.js";
import { call } from "../../../src/sandbox/http.js";
import { issueCertificate } from "../../../src/support/certificates.js";
import { listen, shutDown } from "../../../src/support/server.js";
import { useSandbox } from "../../support/index.js";

describe("the router stand-in", () => {
  const box = useSandbox({ parts: [] });
  const to = { kind: "Service", name: "web" };

  async function expose(namespace, server, termination) {
    const metadata = { name: "web", namespace, labels: { app: "web" } };
    const pod = await box.admin.create(Pods, { metadata, spec: { containers: [{ name: "web", image: "none" }] } });
    box.network.publish(pod, { 80: await listen(server, { host: "127.0.0.1", port: 0 }, "a backend") });
    onTestFinished(() => shutDown(server));
    await box.admin.create(Services, { metadata, spec: { selector: metadata.labels, ports: [{ port: 80 }] } });
    const route = await box.admin.create(Routes, { metadata, spec: { to, tls: { termination } } });
    const host = `web-${namespace}.apps.sandbox.localhost`;
    await expect.poll(async () => admittedHosts(await box.admin.get(Routes, route))).toEqual([host]);
    return { url: `https://127.0.0.1:${box.router.address.port}/`, options: { servername: host, headers: { host } } };
  }

  it("proxies HTTP and WebSocket behind its own certificate", async () => {
    const server = createServer((request, response) => response.end(request.headers["x-forwarded-proto"]));
    new WebSocketServer({ server }).on("connection", (socket) => socket.on("message", (data) => socket.send(data)));
    const { url, options } = await expose((await box.tenant()).namespace, server, "edge");
    const trusting = { ...options, ca: box.router.address.ca };
    await expect.poll(() => call(url, trusting)).toEqual({ status: 200, body: "https" });
    const socket = new WebSocket(url, trusting);
    await once(socket, "open");
    socket.send("echo");
    expect(String((await once(socket, "message"))[0])).toBe("echo");
    socket.terminate();
    expect((await call(url, { ...trusting, headers: { host: "other.apps.sandbox.localhost" } })).status).toBe(503);
  });

  it("passes TLS through by its server name", async () => {
    const own = await issueCertificate({ commonName: "own", hosts: ["*.apps.sandbox.localhost"], lifetimeMs: 1e6 });
    const server = createSecureServer(own, (_request, response) => response.end("direct"));
    const { url, options } = await expose((await box.tenant()).namespace, server, "passthrough");
    await expect.poll(() => call(url, { ...options, ca: own.cert })).toEqual({ status: 200, body: "direct" });
  });

  it("refuses a host that is too long or is claimed", async () => {
    const [first, second] = [await box.tenant(), await box.tenant()];
    const verdictOn = async (name, { namespace }, host?) => {
      const route = await box.admin.create(Routes, { metadata: { name, namespace }, spec: { to, host } });
      const verdict = async () => (await box.admin.get(Routes, route)).status?.ingress[0].conditions[0];
      await expect.poll(verdict).toBeDefined();
      return verdict();
    };
    const host = `${first.namespace}.localhost`;
    expect(await verdictOn("a".repeat(60), first)).toMatchObject({ status: "False", reason: "InvalidHost" });
    expect(await verdictOn("one", first, host)).toMatchObject({ status: "True" });
    expect(await verdictOn("two", second, host)).toMatchObject({ status: "False", reason: "HostAlreadyClaimed" });
  });
});
