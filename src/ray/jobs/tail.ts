import { on } from "node:events";
import WebSocket from "ws";
import { pause } from "../../support/async.js";
import { backoffDelay } from "../../support/backoff.js";
import type { DashboardHttp } from "./http.js";
import { retryDuringOutage } from "./outage.js";

export interface TailedJob {
  hasEnded(): Promise<boolean>;
  wholeLog(): Promise<string>;
  readonly signal: AbortSignal | undefined;
}

const SILENCE_CHECK_MS = 10_000;

/** Ray replays the log from its start on every connection, so we count what was delivered and skip that much. */
export async function* tailLog(http: DashboardHttp, path: string, job: TailedJob): AsyncGenerator<string> {
  const { signal } = job;
  const cursor = { delivered: 0 };
  for (let attempt = 1, refusals = 0; ; attempt++) {
    const before = cursor.delivered;
    // Some proxies carry no WebSockets. Behind those we read the whole log at intervals.
    const opened: boolean = refusals < 3 && (yield* stream(http, path, job, cursor));
    refusals = opened ? 0 : refusals + 1;
    const ended = await retryDuringOutage(job.hasEnded, signal);
    // Ray closes the socket normally even when its own source broke, so only the whole log shows that we have it all.
    if (ended || !opened) {
      const rest = (await retryDuringOutage(job.wholeLog, signal)).slice(cursor.delivered);
      cursor.delivered += rest.length;
      if (rest) yield rest;
    }
    if (ended) return;
    if (cursor.delivered > before && opened) attempt = 1;
    await pause(backoffDelay({ firstMs: 100, maxMs: 3000 }, attempt), signal);
  }
}

/** Returns whether the socket opened at all. */
async function* stream(
  http: DashboardHttp,
  path: string,
  job: TailedJob,
  cursor: { delivered: number },
): AsyncGenerator<string, boolean> {
  const headers = await http.headers();
  job.signal?.throwIfAborted();
  // Ray passes an offer of compression on to an inner socket that cannot read it, and then sends nothing.
  const options = { agent: http.agent, headers, handshakeTimeout: 30_000, perMessageDeflate: false };
  const socket = new WebSocket(http.url + path, options);
  const state = { opened: false, heard: false };
  socket.on("error", () => {});
  socket.on("upgrade", (response) => {
    state.opened = true;
    response.socket.setKeepAlive(true, SILENCE_CHECK_MS);
  });
  // Ray answers no pings, and a half-open socket reports nothing. So the socket is given up if it stays silent after
  // the job has ended.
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
  return state.opened;
}
