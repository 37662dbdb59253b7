import { createServer, type Socket } from "node:net";
import WebSocket from "ws";
import { unlessAborted } from "../support/async.js";
import { tryParseJson } from "../support/json.js";
import { listen } from "../support/server.js";
import { MiB, readAtMost } from "../support/streams.js";
import type { KubeClient } from "./client.js";
import type { Access } from "./credentials.js";
import { apiErrorFrom, connectionErrorFrom } from "./errors.js";
import { defineKind, objectPath } from "./kind.js";
import type { ObjectRef } from "./objects.js";

export interface PortForward {
  /** The port on 127.0.0.1. */
  readonly port: number;
  close(): void;
}

const POD = defineKind("v1", "Pod", "pods");
const DATA_CHANNEL = 0;
/** The first message on each channel is the port's number. */
const PORT_PREFIX_BYTES = 2;

/**
 * Serves a pod's port on loopback, as `kubectl port-forward` does. It throws if the API server refuses the first
 * tunnel. The listener alone does not keep the process alive.
 */
export async function forwardPort(
  client: KubeClient,
  pod: ObjectRef,
  { port, localPort = 0 }: { port: number; localPort?: number | undefined },
): Promise<PortForward> {
  (await openTunnel(client, pod, port)).terminate();

  const sockets = new Set<Socket>();
  const server = createServer({ noDelay: true }, (socket) => {
    sockets.add(socket);
    socket.on("error", () => socket.destroy()).on("close", () => sockets.delete(socket));
    openTunnel(client, pod, port).then(
      (tunnel) => (socket.destroyed ? tunnel.terminate() : splice(socket, tunnel)),
      () => socket.destroy(),
    );
  });
  const bound = await listen(server, { host: "127.0.0.1", port: localPort }, `port ${port} of ${pod.name}`);
  server.unref();
  return {
    port: bound,
    close(): void {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}

async function openTunnel(client: KubeClient, pod: ObjectRef, port: number): Promise<WebSocket> {
  const path = objectPath(POD, pod, "portforward");
  return openChannels(client, await client.transport.locate({ path, query: { ports: port } }));
}

/** A WebSocket to a kubelet. It comes paused, so that nothing arrives before its reader is in place. */
export function openChannels(client: KubeClient, { url, agent, headers }: Access & { url: URL }): Promise<WebSocket> {
  const tunnel = new WebSocket(url, "v4.channel.k8s.io", { agent, headers, handshakeTimeout: 30_000 });
  const opened = new Promise<WebSocket>((resolve, reject) => {
    tunnel.on("error", (cause) => reject(connectionErrorFrom(client.connection.server, cause)));
    tunnel.once("open", () => {
      tunnel.pause();
      resolve(tunnel);
    });
    tunnel.once("unexpected-response", async (_request, response) => {
      const text = String((await readAtMost(response, MiB).catch(() => undefined)) ?? "");
      reject(apiErrorFrom(response.statusCode ?? 0, tryParseJson(text) ?? text));
    });
  });
  return unlessAborted(opened, client.signal).catch((error: unknown) => {
    tunnel.terminate();
    throw error;
  });
}

function splice(socket: Socket, tunnel: WebSocket): void {
  const greeted = new Set<number | undefined>();
  tunnel.on("message", (message: Buffer) => {
    const channel = message[0];
    const payload = message.subarray(greeted.has(channel) ? 1 : 1 + PORT_PREFIX_BYTES);
    greeted.add(channel);
    if (payload.length === 0) return;
    // The other channel carries the kubelet's error, such as a refused connection.
    if (channel !== DATA_CHANNEL) socket.destroy();
    else if (!socket.write(payload)) tunnel.pause();
  });
  socket.on("drain", () => tunnel.resume());
  socket.on("data", (chunk) => {
    socket.pause();
    tunnel.send(Buffer.concat([Buffer.of(DATA_CHANNEL), chunk]), () => socket.resume());
  });
  tunnel.on("close", () => socket.end());
  socket.on("close", () => tunnel.terminate());
  tunnel.resume();
}
