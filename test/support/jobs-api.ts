// A stand-in for Ray's Jobs API, as strict as Ray about tokens, browsers and the slash after /api/jobs.
import { createServer, type IncomingMessage } from "node:http";
import { buffer } from "node:stream/consumers";
import { type WebSocket, WebSocketServer } from "ws";
import { listen } from "../../src/support/server.js";

const MONITORED_MS = 2000;

export interface FakeJob {
  type: string;
  submission_id: string;
  status: string;
  entrypoint: string;
  log: string;
  [field: string]: unknown;
}

export async function startJobsApi(token?: string) {
  const jobs = new Map<string, FakeJob>();
  const packages = new Map<string, Buffer>();
  const calls: string[] = [];
  const tails = new Map<WebSocket, string>();
  const controls = { down: false, webSockets: true, logs: true };
  /** The Ray namespace of each actor that is alive, and Serve's applications. */
  const residents = { actors: [] as string[], applications: {} };
  const hasEnded = (job: FakeJob) => !["PENDING", "RUNNING"].includes(job.status);
  const refusal = ({ headers, method }: IncomingMessage) => {
    if (controls.down) return 503;
    const shown = headers.authorization ?? headers["x-ray-authorization"];
    if (token && shown !== `Bearer ${token}`) return shown ? 403 : 401;
    const browser = Object.keys(headers).some((name) => /^(sec-fetch-|origin$|referer$)/.test(name));
    return method !== "GET" && (browser || headers["user-agent"]?.startsWith("Mozilla")) ? 405 : undefined;
  };
  const answer = (method: string, path: string, body: Buffer): [number, unknown] => {
    if (path === "/api/version") return [200, { version: "4", ray_version: "2.55.1" }];
    if (path.startsWith("/api/v0/actors?")) {
      return [200, { data: { result: { result: residents.actors.map((ray_namespace) => ({ ray_namespace })) } } }];
    }
    if (path === "/api/serve/applications/") return [200, { applications: residents.applications }];
    if (path.includes("/logs") && !controls.logs) return [500, "UnicodeDecodeError: invalid start byte"];
    if (path.startsWith("/api/packages/gcs/")) {
      if (method === "PUT") packages.set(path.replace("/api/packages/gcs/", "gcs://"), body);
      return [packages.has(path.replace("/api/packages/gcs/", "gcs://")) ? 200 : 404, ""];
    }
    if (path === "/api/jobs/" && method === "GET") return [200, [...jobs.values()]];
    if (path === "/api/jobs/") {
      const { submission_id = `job-${jobs.size}`, ...rest } = JSON.parse(String(body));
      if (jobs.has(submission_id)) return [500, `Traceback:\nValueError: Job ${submission_id} already exists.\n.`];
      jobs.set(submission_id, { ...rest, submission_id, type: "SUBMISSION", status: "RUNNING", log: "" });
      return [200, { submission_id }];
    }
    const [, , , id = "", action] = path.split("/");
    const job = jobs.get(decodeURIComponent(id));
    if (!job) return [404, `Job ${id} does not exist`];
    if (method === "DELETE") {
      if (!hasEnded(job)) return [500, `RuntimeError: Job ${id} is in a non-terminal state`];
      // Ray still monitors a job that has just ended, and takes a missing record for a crash.
      if (Date.now() - Number(job.end_time) < MONITORED_MS) job.status = "FAILED";
      else jobs.delete(job.submission_id);
      return [200, { deleted: true }];
    }
    return [200, action === "logs" ? { logs: job.log } : job];
  };

  const server = createServer(async (request, response) => {
    const { method = "", url = "" } = request;
    const body = await buffer(request);
    calls.push(`${method} ${url}`);
    const refused = refusal(request);
    const [status, reply] = refused ? [refused, "refused"] : answer(method, url, body);
    response.writeHead(status).end(typeof reply === "string" ? reply : JSON.stringify(reply));
  });
  const verifyClient = ({ req }: { req: IncomingMessage }) => controls.webSockets && !refusal(req);
  new WebSocketServer({ server, verifyClient }).on("connection", (socket, request) => {
    const job = jobs.get(decodeURIComponent(request.url?.split("/")[3] ?? ""));
    if (job?.log) socket.send(job.log);
    if (!job || hasEnded(job)) return socket.close(1000);
    tails.set(socket, job.submission_id);
    socket.on("close", () => tails.delete(socket));
  });
  const port = await listen(server, { host: "127.0.0.1", port: 0 }, "the Jobs API stand-in");
  const tailsOf = (id: string) => [...tails].filter(([, tailed]) => tailed === id).map(([socket]) => socket);
  const dropTails = () => {
    for (const socket of tails.keys()) socket.terminate();
    tails.clear();
  };
  return {
    ...{ port, url: `http://127.0.0.1:${port}`, jobs, packages, calls, tails, controls, residents, dropTails },
    write(id: string, text: string) {
      (jobs.get(id) as FakeJob).log += text;
      for (const socket of tailsOf(id)) socket.send(text);
    },
    end(id: string, status: string, fields: object = {}) {
      Object.assign(jobs.get(id) as FakeJob, { status, end_time: Date.now(), ...fields });
      for (const socket of tailsOf(id)) socket.close(1000);
    },
    close() {
      dropTails();
      server.close();
      server.closeAllConnections();
    },
  };
}
