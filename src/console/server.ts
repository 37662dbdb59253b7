// Serves the page and its feed on loopback. No request reaches the cluster: there is no proxy, and nothing to write.
import { randomBytes, timingSafeEqual } from "node:crypto";
import { readFile } from "node:fs/promises";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { costAsCsv } from "../capacity/usage/csv.js";
import type { KubeClient } from "../kube/client.js";
import { openScope } from "../support/async.js";
import { packagePath } from "../support/package.js";
import { listen, shutDown } from "../support/server.js";
import { MiB } from "../support/streams.js";
import { Feed, type FeedOptions } from "./feed.js";

export interface RunningConsole {
  /** The page's URL, which includes the token. */
  readonly url: string;
  close(): Promise<void>;
}

const HOST = "127.0.0.1";
/** A page that stops reading is cut off. It starts afresh when it connects again. */
const MAX_BACKLOG_BYTES = 64 * MiB;

const HEADERS = {
  "cache-control": "no-store",
  "content-security-policy":
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; " +
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
  "cross-origin-resource-policy": "same-origin",
  // The token is in the URL, and links lead to tenants' dashboards.
  "referrer-policy": "no-referrer",
  "x-content-type-options": "nosniff",
};

export async function startConsole(
  client: KubeClient,
  options: FeedOptions & { port: number },
): Promise<RunningConsole> {
  // The token is not kept in a cookie, because browsers send those to every port of a host, and so to any other local
  // server.
  const token = randomBytes(24).toString("base64url");
  const asset = (name: string): Promise<string> => readFile(packagePath("dist", "console", name), "utf8");
  const files = new Map([
    ["/", { type: "text/html", body: pageFor(token) }],
    ["/main.js", { type: "text/javascript", body: await asset("main.js") }],
    ["/main.css", { type: "text/css", body: await asset("main.css") }],
  ]);
  const server = createServer();
  const port = await listen(server, { host: HOST, port: options.port }, "the console");
  const scope = openScope(client.signal);
  const feed = new Feed(client.with({ signal: scope.signal }), options);

  server.on("request", (request, response) => {
    const send = (status: number, body: string, type = "text/plain"): void => {
      response.writeHead(status, { ...HEADERS, "content-type": `${type}; charset=utf-8` }).end(body);
    };
    const [path = "", query] = (request.url ?? "").split("?");
    const file = files.get(path);
    if (!isLocal(request)) return send(403, "The console answers only its own page, on 127.0.0.1 or localhost.\n");
    if (!isSame(new URLSearchParams(query).get("token") ?? "", token)) {
      return send(401, "Open the whole URL that `slipway console` printed. Its token changes at each start.\n");
    }
    if (request.method !== "GET") return send(405, "The console is read-only.\n");
    if (path === "/events") return stream(feed, response);
    if (path === "/cost.csv") return send(200, costFile(feed, new URLSearchParams(query)), "text/csv");
    return file ? send(200, file.body, file.type) : send(404, "There is no such page.\n");
  });
  return {
    url: `http://${HOST}:${port}/?token=${token}`,
    close(): Promise<void> {
      scope.close();
      return shutDown(server);
    },
  };
}

/** Refuses other sites, and names rebound to loopback. Any port will do, so that an SSH tunnel works. */
function isLocal({ headers: { host = "", origin } }: IncomingMessage): boolean {
  return /^(127\.0\.0\.1|localhost)(:\d+)?$/.test(host) && (origin === undefined || origin === `http://${host}`);
}

function isSame(given: string, token: string): boolean {
  const [a, b] = [Buffer.from(given), Buffer.from(token)];
  return a.length === b.length && timingSafeEqual(a, b);
}

function costFile({ tables }: Feed, query: URLSearchParams): string {
  const rows = Object.values(tables.costs).filter(
    ({ day = "", namespace }) =>
      day >= (query.get("from") ?? "") && namespace === (query.get("namespace") ?? namespace),
  );
  return costAsCsv(rows, "day");
}

function stream(feed: Feed, response: ServerResponse): void {
  response.writeHead(200, { ...HEADERS, "content-type": "text/event-stream" }).write("retry: 1000\n\n");
  const unsubscribe = feed.subscribe((update) => {
    if (response.writableLength > MAX_BACKLOG_BYTES) response.destroy();
    else response.write(`data: ${JSON.stringify(update)}\n\n`);
  });
  response.once("close", unsubscribe);
}

function pageFor(token: string): string {
  return `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Slipway</title>
<link rel="icon" href="data:,">
<link rel="stylesheet" href="main.css?token=${token}">
<script type="module" src="main.js?token=${token}"></script>
<body><noscript>The console needs JavaScript.</noscript></body>
</html>
`;
}
