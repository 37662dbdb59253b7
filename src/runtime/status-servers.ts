import { createServer, type RequestListener, type Server, type ServerResponse, STATUS_CODES } from "node:http";
import type { Health } from "./health.js";
import { METRICS_PATH, type ScrapeCheck } from "./scrape-access.js";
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

/** Serves `/metrics`, to anyone unless there is a `check`. */
export function metricsListener({ metrics, log }: Telemetry, check?: ScrapeCheck): RequestListener {
  return async (request, response) => {
    if (request.url?.split("?")[0] !== METRICS_PATH) return reply(response, 404, "not found\n");
    try {
      const status = await check?.(/^Bearer (.+)$/i.exec(request.headers.authorization ?? "")?.[1]);
      if (status && status !== 200) return reply(response, status, `${STATUS_CODES[status]}\n`);
      reply(response, 200, await metrics.render(), metrics.registry.contentType);
    } catch (error) {
      log.error({ error }, "cannot serve metrics");
      reply(response, 500, "cannot serve metrics\n");
    }
  };
}

function reply(response: ServerResponse, status: number, body: string, type = "text/plain; charset=utf-8"): void {
  response.writeHead(status, { "content-type": type }).end(body);
}
