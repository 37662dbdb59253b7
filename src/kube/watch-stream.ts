import { isRecord, tryParseJson } from "../support/json.js";
import { MiB } from "../support/streams.js";
import { apiErrorFrom, ConnectionError } from "./errors.js";
import type { KubeObject, Stored } from "./objects.js";

export interface WatchEvent<T extends KubeObject> {
  /** A bookmark's object holds only `metadata.resourceVersion`. */
  readonly type: "ADDED" | "MODIFIED" | "DELETED" | "BOOKMARK";
  readonly object: Stored<T>;
}

const NEWLINE = 0x0a;
const MAX_EVENT_BYTES = 32 * MiB;

/** Splits a watch reply into events, and throws an in-stream error as an ApiError. A cut-off last line is dropped. */
export async function* decodeWatch<T extends KubeObject>(chunks: AsyncIterable<Buffer>): AsyncGenerator<WatchEvent<T>> {
  let partial: Buffer[] = [];
  let partialBytes = 0;
  for await (const chunk of chunks) {
    let start = 0;
    for (let end = chunk.indexOf(NEWLINE); end >= 0; end = chunk.indexOf(NEWLINE, start)) {
      const tail = chunk.subarray(start, end);
      const line = (partialBytes > 0 ? Buffer.concat([...partial, tail]) : tail).toString();
      partial = [];
      partialBytes = 0;
      start = end + 1;
      if (line.trim()) yield decodeEvent(line);
    }
    partial.push(chunk.subarray(start));
    partialBytes += chunk.length - start;
    if (partialBytes > MAX_EVENT_BYTES) throw new ConnectionError("a watch event is larger than 32 MiB");
  }
}

function decodeEvent<T extends KubeObject>(line: string): WatchEvent<T> {
  const event = tryParseJson(line);
  if (isRecord(event) && isRecord(event.object)) {
    if (event.type === "ERROR") throw apiErrorFrom(Number(event.object.code ?? 500), event.object);
    if (isRecord(event.object.metadata)) return event as unknown as WatchEvent<T>;
  }
  throw new ConnectionError("the API server sent a malformed watch event");
}
