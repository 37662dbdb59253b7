import { pause } from "../support/async.js";
import type { KubeClient } from "./client.js";
import { ApiError, isTransient } from "./errors.js";
import { defineKind, objectPath } from "./kind.js";
import type { KubeObject, ObjectRef } from "./objects.js";

export interface PodLogOptions {
  readonly container: string | undefined;
  /** Go on until the pod has ended or gone. */
  readonly follow?: boolean | undefined;
  readonly tailLines?: number;
}

const PODS = defineKind<KubeObject & { status?: { phase?: string } }>("v1", "Pod", "pods");
const RECONNECT_MS = 500;

/** A container's log, a line at a time. When following, a dropped connection costs no line and repeats none. */
export async function* podLog(client: KubeClient, pod: ObjectRef, options: PodLogOptions): AsyncGenerator<string> {
  const cursor: Cursor = {};
  if (!options.follow) return yield* linesAfter(client, pod, options, cursor);
  for (let hasEnded = false; ; ) {
    let broke = false;
    try {
      yield* linesAfter(client, pod, options, cursor);
    } catch (error) {
      client.signal?.throwIfAborted();
      const isRefused = error instanceof ApiError && !isTransient(error);
      if (isRefused || hasEnded) {
        if (cursor.time === undefined) throw error;
        return;
      }
      broke = true;
    }
    if (hasEnded) return;
    // A proxy's idle timeout closes the stream as cleanly as the container's end does, so only the pod tells which.
    const phase = await client.find(PODS, pod).then(
      (found) => found?.status?.phase ?? "Gone",
      (error: unknown) => (isTransient(error) ? "Running" : Promise.reject(error)),
    );
    hasEnded = phase !== "Running";
    if (broke || !hasEnded) await pause(RECONNECT_MS, client.signal);
  }
}

/** The kubelet's time for the last line that was delivered. Its times have a fixed width, so they compare as text. */
interface Cursor {
  time?: string;
}

async function* linesAfter(
  client: KubeClient,
  pod: ObjectRef,
  options: PodLogOptions,
  cursor: Cursor,
): AsyncGenerator<string> {
  const stream = await client.transport.stream({
    method: "GET",
    path: objectPath(PODS, pod, "log"),
    query: { ...options, timestamps: true, sinceTime: cursor.time },
    accept: "*/*",
    signal: client.signal,
  });
  // The server takes `sinceTime` in whole seconds, so some lines come again.
  let seenUntil = cursor.time;
  for await (const line of linesOf(stream.setEncoding("utf8"))) {
    const time = /^\d{4}-\S+(?= )/.exec(line)?.[0];
    // A kubelet that has lost the container says so in a line of its own, which has no time.
    if (time === undefined || (seenUntil !== undefined && time <= seenUntil)) continue;
    seenUntil = undefined;
    cursor.time = time;
    yield line.slice(time.length + 1);
  }
}

/** `readline` would also split at the carriage returns by which a progress bar redraws itself. */
async function* linesOf(chunks: AsyncIterable<string>): AsyncGenerator<string> {
  let rest = "";
  for await (const chunk of chunks) {
    const end = chunk.lastIndexOf("\n") + 1;
    if (end > 0) yield* (rest + chunk.slice(0, end)).split(/(?<=\n)/);
    rest = end > 0 ? chunk.slice(end) : rest + chunk;
  }
  if (rest) yield rest;
}
