import { createServer } from "node:https";
import { connect } from "node:net";
import { type WebSocket, WebSocketServer } from "ws";
import { issueCertificate } from "../../support/certificates.js";
import type { JsonObject } from "../../support/json.js";
import { listen } from "../../support/server.js";
import { CREDENTIAL_LIFETIME_MS } from "../control-plane/pki.js";
import { LOOPBACK } from "../ports.js";
import type { Kubelets } from "./kubelets.js";
import type { PodNetwork } from "./pod-network.js";
import type { StandIn, StandInEnvironment } from "./stand-in.js";

const [DATA, ERROR] = [0, 1];

/** Stands in for the calls that the API server makes to a kubelet here: its configuration, a pod's log, and a port-forward over a WebSocket. */
export class KubeletApi implements StandIn {
  readonly crds = [];
  /** What every kubelet says of its configuration. */
  config: JsonObject = {};
  readonly #environment: StandInEnvironment;
  readonly #kubelets: Kubelets;
  readonly #network: PodNetwork;

  constructor(environment: StandInEnvironment, kubelets: Kubelets, network: PodNetwork) {
    this.#environment = environment;
    this.#kubelets = kubelets;
    this.#network = network;
  }

  reset(): void {
    this.config = {};
  }

  async start(): Promise<void> {
    const certificate = await issueCertificate({ commonName: "kubelet", lifetimeMs: CREDENTIAL_LIFETIME_MS });
    const server = createServer(certificate, (request, response) => {
      const [, call, namespace, name] = (request.url ?? "").split("/");
      if (call === "configz") return void response.end(JSON.stringify({ kubeletconfig: this.config }));
      const logs = call === "containerLogs" ? this.#kubelets.runtimes : [];
      const [log] = logs.flatMap((runtime) => runtime.logOf?.(`${namespace}/${name}`) ?? []);
      response.writeHead(log === undefined ? 501 : 200).end(log);
    });
    const handleProtocols = (offered: Set<string>): string | false =>
      offered.has("v4.channel.k8s.io") && "v4.channel.k8s.io";
    const tunnels = new WebSocketServer({ server, handleProtocols });
    tunnels.on("connection", (tunnel, request) => {
      const url = new URL(request.url ?? "", "https://kubelet");
      const [, call, namespace, name] = url.pathname.split("/");
      const port = Number(url.searchParams.get("port"));
      if (call !== "portForward" || !tunnel.protocol || !(port > 0 && port < 65_536)) tunnel.terminate();
      else forward(tunnel, port, this.#network.portOf(`${namespace}/${name}`, port));
    });
    this.#kubelets.apiPort = await listen(server, { host: LOOPBACK, port: 0 }, "the kubelet stand-in");
    this.#environment.teardown.add(() => {
      for (const tunnel of tunnels.clients) tunnel.terminate();
      server.close();
    });
  }
}

function forward(tunnel: WebSocket, port: number, target: number | undefined): void {
  const send = (channel: number, bytes: Buffer): void => tunnel.send(Buffer.concat([Buffer.of(channel), bytes]));
  const refuse = (): void => {
    send(ERROR, Buffer.from(`error forwarding port ${port}: connection refused`));
    tunnel.close();
  };
  tunnel.on("error", () => tunnel.terminate());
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
