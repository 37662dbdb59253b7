import { createServer, type Server, type ServerResponse } from "node:http";
import type { Health } from "./health.js";
import type { Telemetry } from "./telemetry.js";

/** Serves `/healthz` and `/readyz`. */
export function probeServer(health: Health): Server {
  return createServer((request, response) => {
    const path = request.url?.split("?")[0];
    if (path !== "/healthz" && path !== "/readyz") return reply(response, 404, "not found\n");
    const problems = path === "/healthz" ? health.livenessProblems : health.readinessProblems;
    reply(response, problems.length > 0 ? 503 : 200, `${problems.join("\n") || "ok"}\n`);
  });
}

/** Serves `/metrics`. */
export function metricsServer({ metrics, log }: Telemetry): Server {
  return createServer(async (request, response) => {
    if (request.url?.split("?")[0] !== "/metrics") return reply(response, 404, "not found\n");
    try {
      reply(response, 200, await metrics.render(), metrics.registry.contentType);
    } catch (error) {
      log.error({ error }, "cannot collect metrics");
      reply(response, 500, "cannot collect metrics\n");
    }
  });
}

function reply(response: ServerResponse, status: number, body: string, type = "text/plain; charset=utf-8"): void {
  response.writeHead(status, { "content-type": type }).end(body);
}
