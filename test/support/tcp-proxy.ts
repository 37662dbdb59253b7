import { createServer as createHttpsServer } from "node:https";
import { connect, createServer, type Socket } from "node:net";
import { KubeClient } from "../../src/kube/client.js";
import { Transport } from "../../src/kube/transport.js";
import { issueCertificate } from "../../src/support/certificates.js";
import { listen } from "../../src/support/server.js";

/** A TCP proxy in front of the API server that `upstream` talks to, with the faults of a real network. */
export async function startTcpProxy(upstream: KubeClient) {
  const { connection } = upstream;
  const port = Number(new URL(connection.server).port);
  const links = new Set<{ client: Socket; server?: Socket }>();
  let mode: "pass" | "refuse" | number = "pass";

  // To answer with a status, the proxy has to end TLS itself, as a load balancer would.
  const pair = await issueCertificate({ commonName: "proxy", hosts: ["127.0.0.1"], lifetimeMs: 86_400_000 });
  const rejecter = createHttpsServer(pair, (_request, response) => {
    proxy.rejected++;
    response.writeHead(typeof mode === "number" ? mode : 503, { "retry-after": "0", connection: "close" }).end("busy");
  });

  const listener = createServer({ noDelay: true }, (client) => {
    proxy.accepted++;
    const server = mode === "pass" ? connect({ port, host: "127.0.0.1", noDelay: true }) : undefined;
    const link = { client, server };
    links.add(link);
    for (const socket of [client, server]) socket?.on("error", () => client.destroy());
    client.on("close", () => {
      links.delete(link);
      server?.destroy();
    });
    if (server) client.pipe(server).pipe(client);
    else if (mode === "refuse") client.resetAndDestroy();
    else rejecter.emit("connection", client);
  });
  const server = `https://127.0.0.1:${await listen(listener, { host: "127.0.0.1", port: 0 }, "the proxy")}`;
  const authorities = btoa(atob(String(connection.cluster["certificate-authority-data"])) + pair.cert);
  const cluster = { ...connection.cluster, server, "certificate-authority-data": authorities };

  const proxy = {
    /** The same user, through the proxy. */
    client: new KubeClient(new Transport({ ...connection, server, cluster })),
    /** The same as a kubeconfig, for another process. */
    kubeconfig: JSON.stringify({
      clusters: [{ name: "proxy", cluster }],
      users: [{ name: "user", user: connection.user }],
      contexts: [{ name: "proxy", context: { cluster: "proxy", user: "user", namespace: connection.namespace } }],
      "current-context": "proxy",
    }),
    accepted: 0,
    rejected: 0,
    open: () => links.size,
    /** Breaks every open connection. */
    cut() {
      for (const { client } of links) client.destroy();
    },
    /** Open connections stay open, but nothing more crosses them. */
    halfOpen() {
      for (const { client, server } of links) {
        client.unpipe().resume();
        server
          ?.unpipe()
          .removeAllListeners("error")
          .on("error", () => undefined)
          .destroy();
      }
    },
    /** Cuts, then refuses new connections or answers them with a status, until `heal`. */
    fail(how: "refuse" | number) {
      mode = how;
      proxy.cut();
    },
    heal() {
      mode = "pass";
    },
    close() {
      proxy.client.close();
      proxy.cut();
      listener.close();
    },
  };
  return proxy;
}
