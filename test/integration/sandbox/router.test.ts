import { once } from "node:events";
import { createServer } from "node:http";
import { createServer as createSecureServer } from "node:https";
import { describe, expect, it, onTestFinished } from "vitest";
import { WebSocket, WebSocketServer } from "ws";
import { Services } from "../../../src/api/core.js";
import { Ingresses } from "../../../src/api/networking.js";
import { Pods } from "../../../src/api/pod.js";
import { allow, RoleBindings, Roles } from "../../../src/api/rbac.js";
import { admittedHosts, Routes } from "../../../src/api/route.js";
import { call } from "../../../src/sandbox/http.js";
import { issueCertificate } from "../../../src/support/certificates.js";
import { listen, shutDown } from "../../../src/support/server.js";
import { useSandbox } from "../../support/index.js";

describe("the router stand-in", () => {
  const box = useSandbox({ parts: [] });
  const to = { kind: "Service", name: "web" };

  async function expose(namespace, server, termination, annotations = {}) {
    const metadata = { name: "web", namespace, labels: { app: "web" }, annotations };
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

  it("gives up on a backend that stays silent for longer than the Route allows", async () => {
    const server = createServer((request, response) => request.url === "/half" && response.write("half"));
    const annotations = { "haproxy.router.openshift.io/timeout": "200ms" };
    const { url, options } = await expose((await box.tenant()).namespace, server, "edge", annotations);
    const trusting = { ...options, ca: box.router.address.ca };
    await expect.poll(() => call(url, trusting)).toMatchObject({ status: 504 });
    await expect.poll(() => call(`${url}half`, trusting).catch((error) => error.code)).toBe("ECONNRESET");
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

  it("lets an ordinary user make a Route, but not choose its host", async () => {
    const { namespace, client, user } = await box.tenant();
    const metadata = { name: "routes", namespace };
    const roleRef = { apiGroup: "rbac.authorization.k8s.io", kind: "Role", name: "routes" };
    await box.admin.create(Roles, { metadata, rules: [allow(["create"], Routes)] });
    await box.admin.create(RoleBindings, { metadata, roleRef, subjects: [{ kind: "User", name: user }] });
    const create = (host?) => client.create(Routes, { metadata, spec: { to, host } }, { dryRun: true }).catch(String);
    await expect.poll(() => create()).toMatchObject({ kind: "Route" });
    await expect.poll(() => create("mine.localhost")).toContain("permission to set the host");
  });
});

describe("the router stand-in on plain Kubernetes", () => {
  const box = useSandbox({ parts: [], platform: "kubernetes" });

  it("serves an Ingress", async () => {
    const metadata = { name: "web", namespace: (await box.tenant()).namespace, labels: { app: "web" } };
    const server = createServer((_request, response) => response.end("served"));
    const pod = await box.admin.create(Pods, { metadata, spec: { containers: [{ name: "web", image: "none" }] } });
    box.network.publish(pod, { 80: await listen(server, { host: "127.0.0.1", port: 0 }, "a backend") });
    onTestFinished(() => shutDown(server));
    await box.admin.create(Services, { metadata, spec: { selector: metadata.labels, ports: [{ port: 80 }] } });
    const host = "web.apps.sandbox.localhost";
    const paths = [{ path: "/", pathType: "Prefix", backend: { service: { name: "web", port: { number: 80 } } } }];
    await box.admin.create(Ingresses, { metadata, spec: { rules: [{ host, http: { paths } }] } });
    const url = `http://127.0.0.1:${box.router.address.httpPort}/`;
    await expect.poll(() => call(url, { headers: { host } })).toEqual({ status: 200, body: "served" });
  });
});
