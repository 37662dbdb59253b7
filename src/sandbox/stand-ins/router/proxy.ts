// The router's data path.
import {
  createServer as createHttpServer,
  type IncomingMessage,
  request,
  type ServerResponse,
  STATUS_CODES,
} from "node:http";
import { createServer as createHttpsServer } from "node:https";
import { connect, createServer, type Socket } from "node:net";
import { type Duplex, pipeline } from "node:stream";
import type { KubeClient } from "../../../kube/client.js";
import { keyOf } from "../../../kube/objects.js";
import type { KeyPair } from "../../../support/certificates.js";
import { listen } from "../../../support/server.js";
import { LOOPBACK } from "../../ports.js";
import type { Teardown } from "../../teardown.js";
import type { Backend, PodNetwork } from "../pod-network.js";
import { askOAuthProxy } from "./oauth-proxy.js";
import { recordSize, serverName } from "./server-name.js";

export interface Rule {
  readonly host: string;
  readonly path: string;
  readonly backend: Backend;
  readonly https: "edge" | "reencrypt" | "passthrough" | "refuse";
  readonly http: "allow" | "redirect" | "refuse";
  /** The longest silence of a backend: in a request, and in a WebSocket or a connection that is passed through. */
  readonly timeoutMs: { readonly request: number; readonly tunnel: number };
}

export interface ProxyOptions {
  readonly certificate: KeyPair;
  readonly admin: KubeClient;
  readonly network: PodNetwork;
  readonly teardown: Teardown;
  rulesFor(host: string): Rule[];
}

/** The loopback port for a request, or else the status of a refusal on the way. */
interface Target {
  readonly port?: number | undefined;
  readonly status?: number;
}

const ignore = (): void => undefined;

export async function startProxy(options: ProxyOptions): Promise<{ port: number; httpPort: number }> {
  const { certificate, admin, network, teardown, rulesFor } = options;
  const portOf = async (rule: Rule | undefined): Promise<number | undefined> =>
    rule && network.resolve(rule.backend).catch(() => undefined);
  const ruleOf = ({ headers, url = "/" }: IncomingMessage): Rule | undefined =>
    rulesFor(headers.host?.replace(/:\d+$/, "").toLowerCase() ?? "")
      .filter(({ path }) => url.startsWith(path))
      .sort((a, b) => b.path.length - a.path.length)[0];
  const isSecure = ({ socket }: IncomingMessage): boolean => "encrypted" in socket;
  const targetOf = async (incoming: IncomingMessage): Promise<Target> => {
    const rule = ruleOf(incoming);
    if (isSecure(incoming) && rule?.https === "reencrypt") return behindOAuthProxy(rule, incoming).catch(() => ({}));
    return {
      port: await portOf((isSecure(incoming) ? rule?.https === "edge" : rule?.http === "allow") ? rule : undefined),
    };
  };
  // No other server here has the serving certificate that `reencrypt` needs.
  const behindOAuthProxy = async (rule: Rule, { headers }: IncomingMessage): Promise<Target> => {
    const endpoint = await network.endpointOf(rule.backend);
    if (!endpoint) return {};
    const answer = await askOAuthProxy(admin, endpoint.pod, endpoint.port, headers.authorization);
    return "status" in answer ? answer : { port: network.portOf(keyOf(endpoint.pod), answer.upstream) };
  };

  const onRequest = async (incoming: IncomingMessage, response: ServerResponse): Promise<void> => {
    const { method, url: path } = incoming;
    const rule = ruleOf(incoming);
    if (!isSecure(incoming) && rule?.http === "redirect") {
      return void response.writeHead(302, { location: `https://${rule.host}:${port}${path}` }).end();
    }
    const fail = (status: number, text: string): void => {
      if (!response.headersSent) response.writeHead(status).end(`${text}\n`);
      else if (!response.writableEnded) response.destroy();
    };
    const unavailable = (): void => fail(503, "Application is not available");
    const { port: target, status } = await targetOf(incoming);
    if (status === 403) return fail(status, "Log in with OpenShift");
    if (!rule || !target) return unavailable();
    const headers = { ...incoming.headers, "x-forwarded-proto": isSecure(incoming) ? "https" : "http" };
    const outgoing = request({ host: LOOPBACK, port: target, method, path, headers, agent: false }, (reply) => {
      pipeline(reply, response.writeHead(reply.statusCode ?? 502, reply.headers), ignore);
    });
    outgoing.setTimeout(rule.timeoutMs.request, () => fail(504, "Gateway Time-out"));
    incoming.pipe(outgoing.on("error", unavailable));
    response.on("close", () => outgoing.destroy());
  };
  const onUpgrade = async (incoming: IncomingMessage, socket: Duplex, head: Buffer): Promise<void> => {
    socket.on("error", ignore);
    const [rule, { port: target, status = 503 }] = [ruleOf(incoming), await targetOf(incoming)];
    if (!rule || !target)
      return void socket.end(`HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\nconnection: close\r\n\r\n`);
    const headers = incoming.rawHeaders.map((text, index) => (index % 2 ? `${text}\r\n` : `${text}: `)).join("");
    const opening = Buffer.from(`${incoming.method} ${incoming.url} HTTP/1.1\r\n${headers}\r\n`, "latin1");
    splice(socket, target, Buffer.concat([opening, head]), rule);
  };
  const plain = createHttpServer(onRequest).on("upgrade", onUpgrade);
  const edge = createHttpsServer(certificate, onRequest).on("upgrade", onUpgrade);

  const front = createServer({ noDelay: true }, (socket) =>
    readHello(socket.on("error", ignore), async (hello) => {
      const rule = rulesFor(serverName(hello)?.toLowerCase() ?? "").find(({ https }) => https === "passthrough");
      if (!rule) {
        socket.unshift(hello);
        return void edge.emit("connection", socket);
      }
      const target = await portOf(rule);
      if (target) splice(socket, target, hello, rule);
      else socket.destroy();
    }),
  );

  const open = new Set<Socket>();
  for (const server of [front, plain]) {
    server.on("connection", (socket: Socket) => open.add(socket.once("close", () => open.delete(socket))));
    teardown.add(() => server.close());
  }
  teardown.add(() => {
    for (const socket of open) socket.destroy();
  });
  const port = await listen(front, { host: LOOPBACK, port: 0 }, "the router");
  return { port, httpPort: await listen(plain, { host: LOOPBACK, port: 0 }, "the router") };
}

function readHello(socket: Socket, onHello: (hello: Buffer) => Promise<void>): void {
  let bytes = Buffer.alloc(0);
  const onData = (chunk: Buffer): void => {
    bytes = Buffer.concat([bytes, chunk]);
    if (bytes.length < (recordSize(bytes) ?? Number.POSITIVE_INFINITY)) return;
    socket.off("data", onData).pause();
    void onHello(bytes);
  };
  socket.on("data", onData);
}

function splice(socket: Duplex, port: number, opening: Buffer, { timeoutMs }: Rule): void {
  const upstream = connect({ host: LOOPBACK, port, noDelay: true });
  upstream.setTimeout(timeoutMs.tunnel, () => upstream.destroy());
  upstream.write(opening);
  pipeline(socket, upstream, ignore);
  pipeline(upstream, socket, ignore);
}
