import type { IncomingMessage } from "node:http";
import { createServer } from "node:https";
import { connect } from "node:net";
import type { TLSSocket } from "node:tls";
import { type WebSocket, WebSocketServer } from "ws";
import { type Pod, Pods } from "../../api/pod.js";
import { keyOf, type Stored } from "../../kube/objects.js";
import { issueCertificate } from "../../support/certificates.js";
import { listen } from "../../support/server.js";
import { CREDENTIAL_LIFETIME_MS } from "../control-plane/pki.js";
import { LOOPBACK } from "../ports.js";
import { serveExec, serveLog } from "./kubelet-streams.js";
import type { Kubelets } from "./kubelets.js";
import type { PodNetwork } from "./pod-network.js";
import type { StandIn, StandInEnvironment } from "./stand-in.js";

const [DATA, ERROR] = [0, 1];

interface Call {
  readonly verb: string | undefined;
  readonly pod: Stored<Pod>;
  readonly query: URLSearchParams;
}

/** Stands in for what the API server asks of a kubelet: a log, and a port-forward or a command over a WebSocket. */
export class KubeletApi implements StandIn {
  readonly crds = [];
  readonly #environment: StandInEnvironment;
  readonly #kubelets: Kubelets;
  readonly #network: PodNetwork;

  constructor(environment: StandInEnvironment, kubelets: Kubelets, network: PodNetwork) {
    this.#environment = environment;
    this.#kubelets = kubelets;
    this.#network = network;
  }

  async start(): Promise<void> {
    const certificate = await issueCertificate({ commonName: "kubelet", lifetimeMs: CREDENTIAL_LIFETIME_MS });
    const { plane } = this.#environment;
    // A command runs as the sandbox's owner, so nobody but the API server may ask for one.
    const options = { ...certificate, ca: plane.ca, requestCert: true, rejectUnauthorized: true };
    const callOf = async ({ url = "", socket }: IncomingMessage): Promise<Call | undefined> => {
      if ((socket as TLSSocket).getPeerCertificate().subject.CN !== "kube-apiserver") return undefined;
      const { pathname, searchParams: query } = new URL(url, "https://kubelet");
      const [, verb, namespace, name = ""] = pathname.split("/");
      const pod = await plane.admin.find(Pods, { name, namespace });
      return pod && { verb, pod, query };
    };
    const server = createServer(options, (request, response) => {
      const answer = async (): Promise<unknown> => {
        const call = await callOf(request);
        if (call?.verb === "containerLogs")
          return serveLog(plane, call.pod, call.query, response, this.#kubelets.runtimes);
        return response.writeHead(call ? 501 : 404).end();
      };
      answer().catch(() => response.destroy());
    });
    const handleProtocols = (offered: Set<string>): string | false =>
      offered.has("v4.channel.k8s.io") && "v4.channel.k8s.io";
    const tunnels = new WebSocketServer({ server, handleProtocols });
    tunnels.on("connection", (tunnel, request) => {
      const answer = async (): Promise<void> => {
        const call = tunnel.protocol ? await callOf(request) : undefined;
        // The caller may have left during the lookup, and nothing would then close a connection that is made for it.
        if (tunnel.readyState !== tunnel.OPEN) return tunnel.terminate();
        const port = Number(call?.query.get("port"));
        if (call?.verb === "exec") await serveExec(plane, call.pod, call.query, tunnel);
        else if (call?.verb !== "portForward" || !(port > 0 && port < 65_536)) tunnel.terminate();
        else forward(tunnel, port, this.#network.portOf(keyOf(call.pod), port));
        tunnel.resume();
      };
      // Nothing may arrive before its reader is in place.
      tunnel.on("error", () => tunnel.terminate()).pause();
      answer().catch(() => tunnel.terminate());
    });
    this.#kubelets.apiPort = await listen(server, { host: LOOPBACK, port: 0 }, "the kubelet stand-in");
    this.#environment.teardown.add(() => {
      for (const tunnel of tunnels.clients) tunnel.terminate();
      server.close();
      server.closeAllConnections();
    });
  }
}

function forward(tunnel: WebSocket, port: number, target: number | undefined): void {
  const send = (channel: number, bytes: Buffer): void => tunnel.send(Buffer.concat([Buffer.of(channel), bytes]));
  const refuse = (): void => {
    send(ERROR, Buffer.from(`error forwarding port ${port}: connection refused`));
    tunnel.close();
  };
  for (const channel of [DATA, ERROR]) send(channel, Buffer.of(port & 0xff, port >> 8));
  if (!target) {
    refuse();
    return;
  }
  const socket = connect(target, LOOPBACK);
  socket
    .on("data", (chunk) => send(DATA, chunk))
    .on("error", refuse)
    .on("close", () => tunnel.close());
  tunnel.on("message", (message: Buffer) => message[0] === DATA && socket.write(message.subarray(1)));
  tunnel.on("close", () => socket.destroy());
}
