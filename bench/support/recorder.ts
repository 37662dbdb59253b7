// Sits between the operator and the API server, and notes when each request and each watch event passes.
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { request } from "node:https";
import { onTestFinished } from "vitest";
import { KubeClient } from "../../src/kube/client.js";
import type { OperatorProcess } from "../../src/sandbox/operator-process.js";
import { listen, shutDown } from "../../src/support/server.js";
import { untilWorking } from "./operator.js";

export interface Call {
  readonly at: number;
  readonly method: string;
  readonly path: string;
  body: string;
  ms?: number;
}

/** Restarts the process behind a recorder. */
export async function record(replica: OperatorProcess) {
  const { kubeconfig } = replica.launch;
  const upstream = await KubeClient.connect({ kubeconfig });
  const calls: Call[] = [];
  const events: Array<{ at: number; path: string; text: string }> = [];

  const server = createServer({ noDelay: true }, async (incoming, outgoing) => {
    const { method, url } = incoming;
    const call: Call = { at: performance.now(), method, path: url.split("?")[0], body: "" };
    const isWatch = url.includes("watch=true");
    if (!isWatch) calls.push(call);
    const { agent, headers } = await upstream.transport.locate({ path: "/" });
    const { host: _ours, ...passed } = incoming.headers;
    const onward = request(upstream.connection.server + url, { method, agent, headers: { ...passed, ...headers } });
    incoming.on("data", (chunk) => (call.body += chunk)).pipe(onward);
    onward.on("error", () => outgoing.destroy());
    onward.on("response", (reply) => {
      outgoing.writeHead(reply.statusCode, reply.headers).flushHeaders();
      outgoing.on("close", () => reply.destroy());
      if (isWatch) reply.on("data", (text) => events.push({ at: performance.now(), path: call.path, text: `${text}` }));
      reply.on("end", () => (call.ms = performance.now() - call.at)).pipe(outgoing);
    });
  });
  const port = await listen(server, { host: "127.0.0.1", port: 0 }, "the recorder");
  onTestFinished(() => shutDown(server));

  await replica.stop();
  const config = {
    clusters: [{ name: "it", cluster: { server: `http://127.0.0.1:${port}` } }],
    contexts: [{ name: "it", context: { cluster: "it", namespace: upstream.namespace } }],
    "current-context": "it",
  };
  writeFileSync(kubeconfig, JSON.stringify(config));
  await replica.start();
  await untilWorking(replica);
  return { calls, events };
}

export const isLease = ({ path }: Call) => path.includes("/leases");
export const isWrite = (call: Call) => call.method !== "GET" && !isLease(call);
