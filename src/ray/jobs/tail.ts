import { on } from "node:events";
import WebSocket from "ws";
import { pause } from "../../support/async.js";
import { backoffDelay } from "../../support/backoff.js";
import type { DashboardHttp } from "./http.js";
import { outlastOutage } from "./outage.js";

export interface TailedJob {
  hasEnded(): Promise<boolean>;
  wholeLog(): Promise<string>;
  readonly signal: AbortSignal | undefined;
}

/** How the stream ended: with the job, by a break, or before it began. */
type Ending = "complete" | "broken" | "refused";

const SILENCE_CHECK_MS = 10_000;
const NORMAL_CLOSURE = 1000;

/** Ray replays the log from its start on every connection, so we count what was delivered and skip that much. */
export async function* tailLog(http: DashboardHttp, path: string, job: TailedJob): AsyncGenerator<string> {
  const { signal } = job;
  const cursor = { delivered: 0 };
  for (let attempt = 1, refusals = 0; ; attempt++) {
    const before = cursor.delivered;
    // Some proxies carry no WebSockets. Behind those we read the whole log at intervals.
    const ending: Ending = refusals < 3 ? yield* stream(http, path, job, cursor) : "refused";
    refusals = ending === "refused" ? refusals + 1 : 0;
    const ended = await outlastOutage(job.hasEnded, signal);
    if (ending === "refused" || (ended && ending === "broken")) {
      const rest = (await outlastOutage(job.wholeLog, signal)).slice(cursor.delivered);
      cursor.delivered += rest.length;
      if (rest) yield rest;
    }
    if (ended) return;
    if (cursor.delivered > before && ending !== "refused") attempt = 1;
    await pause(backoffDelay({ firstMs: 100, maxMs: 3000 }, attempt), signal);
  }
}

async function* stream(
  http: DashboardHttp,
  path: string,
  job: TailedJob,
  cursor: { delivered: number },
): AsyncGenerator<string, Ending> {
  const headers = await http.headers();
  job.signal?.throwIfAborted();
  const socket = new WebSocket(http.url + path, { agent: http.agent, headers, handshakeTimeout: 30_000 });
  const state: { ending: Ending; heard: boolean } = { ending: "refused", heard: false };
  socket.on("error", () => {});
  socket.on("upgrade", (response) => {
    state.ending = "broken";
    response.socket.setKeepAlive(true, SILENCE_CHECK_MS);
  });
  socket.on("close", (code) => {
    if (code === NORMAL_CLOSURE) state.ending = "complete";
  });
  // Ray answers no pings, and a half-open socket reports nothing. Silence from a job that has ended gives it away.
  const watchdog = setInterval(async () => {
    const silent = !state.heard;
    state.heard = false;
    if (silent && (await job.hasEnded().catch(() => false))) socket.terminate();
  }, SILENCE_CHECK_MS);

  let received = 0;
  try {
    for await (const [data] of on(socket, "message", { signal: job.signal, close: ["close"], highWaterMark: 256 })) {
      state.heard = true;
      const text = String(data);
      const fresh = text.slice(Math.max(0, cursor.delivered - received));
      received += text.length;
      cursor.delivered += fresh.length;
      if (fresh) yield fresh;
    }
  } catch {
    // Whatever broke the socket, the plain call that follows either works or names the cause.
    job.signal?.throwIfAborted();
  } finally {
    clearInterval(watchdog);
    socket.terminate();
  }
  return state.ending;
}
