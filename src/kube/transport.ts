import type { IncomingMessage } from "node:http";
import { onAbort, openScope, pause, unlessAborted } from "../support/async.js";
import { retryAfterMs } from "../support/backoff.js";
import { formatDuration } from "../support/duration.js";
import { codeOf, SlipwayError } from "../support/errors.js";
import { sendRequest } from "../support/http.js";
import { tryParseJson } from "../support/json.js";
import { formatBytes, MiB, readAtMost } from "../support/streams.js";
import { type Access, Credentials } from "./credentials.js";
import { ApiError, apiErrorFrom, connectionErrorFrom } from "./errors.js";
import type { Connection } from "./kubeconfig.js";

export interface ApiRequest {
  readonly method: "GET" | "POST" | "PUT" | "PATCH" | "DELETE";
  readonly path: string;
  readonly query?: Readonly<Record<string, string | number | boolean | undefined>>;
  readonly body?: unknown;
  readonly contentType?: string;
  readonly accept?: string | undefined;
  readonly signal?: AbortSignal | undefined;
  /** Limit for one attempt. For a stream it ends once the headers are in. Default 30 s. */
  readonly timeoutMs?: number | undefined;
}

export interface TransportHooks {
  /** Called for every attempt; `status` is undefined if no reply came. */
  readonly onResponse?: (method: string, status: number | undefined) => void;
  /** Called with each warning that the server attaches, such as an unknown field. */
  readonly onWarning?: (text: string) => void;
}

const DEFAULT_TIMEOUT_MS = 30_000;
const MAX_RETRIES = 10;
const MAX_RETRY_AFTER_MS = 60_000;
const MAX_REPLY_BYTES = 500 * MiB;

/** HTTP to the API server: authentication, deadlines and the retries that are always safe. */
export class Transport {
  readonly connection: Connection;
  readonly #credentials: Credentials;
  readonly #hooks: TransportHooks;
  readonly #streams = new Set<IncomingMessage>();

  constructor(connection: Connection, hooks: TransportHooks = {}) {
    this.connection = connection;
    this.#credentials = new Credentials(connection);
    this.#hooks = hooks;
  }

  /** Sends a request and parses the JSON reply. `beforeAttempt` may throw to stop it. */
  async json<T>(request: ApiRequest, beforeAttempt?: () => void): Promise<T> {
    const text = await this.#send(request, readBody, beforeAttempt);
    const parsed = tryParseJson(text);
    if (parsed !== undefined) return parsed as T;
    throw new SlipwayError(`${this.connection.server} did not answer with JSON`, {
      hint: "Check that this is the address of a Kubernetes API server.",
    });
  }

  /** Opens a reply that has no end in sight, such as a watch. It lasts until the request's signal aborts. */
  async stream(request: ApiRequest): Promise<IncomingMessage> {
    const response = await this.#send(request, async (reply) => reply);
    const disarm = onAbort(request.signal, () => response.destroy(request.signal?.reason));
    this.#streams.add(response);
    return response.once("close", () => {
      disarm();
      this.#streams.delete(response);
    });
  }

  /** The URL, agent and headers for a protocol of the caller's own, such as a WebSocket. */
  async locate({ path, query }: Pick<ApiRequest, "path" | "query">): Promise<Access & { url: URL }> {
    const url = new URL(this.connection.server.replace(/\/$/, "") + path);
    for (const [name, value] of Object.entries(query ?? {})) {
      if (value !== undefined) url.searchParams.set(name, String(value));
    }
    return { url, ...(await this.#credentials.current()) };
  }

  /**
   * Call when a connection went silent, as after a load balancer's failover. The others are likely dead too. An idle
   * one would cost its next request a timeout, and a watch would report nothing until its deadline, minutes later.
   */
  dropQuietConnections(): void {
    this.#credentials.dropIdleConnections();
    for (const stream of this.#streams) stream.destroy(new Error("another connection went silent"));
  }

  close(): void {
    this.#credentials.close();
  }

  async #send<T>(request: ApiRequest, read: Reader<T>, beforeAttempt?: () => void): Promise<T> {
    let reauthenticated = false;
    for (let retries = 0; ; retries++) {
      request.signal?.throwIfAborted();
      beforeAttempt?.();
      const outcome = await this.#attempt(request, read);
      if ("value" in outcome) return outcome.value;

      if (outcome.error instanceof ApiError && outcome.error.status === 401 && !reauthenticated) {
        reauthenticated = true;
        this.#credentials.invalidate();
      } else if (outcome.retryInMs !== undefined && retries < MAX_RETRIES) {
        await pause(Math.min(outcome.retryInMs, MAX_RETRY_AFTER_MS), request.signal);
      } else {
        throw outcome.error;
      }
    }
  }

  async #attempt<T>(request: ApiRequest, read: Reader<T>): Promise<Outcome<T>> {
    const target = await unlessAborted(this.locate(request), request.signal);
    const ms = request.timeoutMs ?? DEFAULT_TIMEOUT_MS;
    const scope = openScope(request.signal, { ms, error: () => new Error(`no answer in ${formatDuration(ms)}`) });
    let status: number | undefined;
    try {
      const response = await send(target, request, scope.signal);
      status = response.statusCode ?? 0;
      for (const warning of response.headersDistinct.warning ?? []) {
        this.#hooks.onWarning?.(warning.replace(/^\d+ \S+ "(.*)"$/, "$1").replaceAll('\\"', '"'));
      }
      if (status < 300) return { value: await read(response) };

      const text = await readBody(response);
      const retryInMs = status === 429 || status >= 500 ? retryAfterMs(response.headers["retry-after"]) : undefined;
      return { error: apiErrorFrom(status, tryParseJson(text) ?? text), retryInMs };
    } catch (cause) {
      request.signal?.throwIfAborted();
      if (cause instanceof SlipwayError) throw cause;
      if (/CERT|SIGNATURE/.test(codeOf(cause) ?? "")) this.#credentials.invalidate();
      if (scope.signal.aborted && status === undefined) this.dropQuietConnections();
      // A write that was cut off may have happened, so only a read is sent again.
      const resend = request.method === "GET" && codeOf(cause) === "ECONNRESET" && !scope.signal.aborted;
      const error = connectionErrorFrom(this.connection.server, scope.signal.reason ?? cause);
      return { error, retryInMs: resend ? 100 : undefined };
    } finally {
      // Closing the scope would end a reply that is still being streamed.
      scope.detach();
      this.#hooks.onResponse?.(request.method, status);
    }
  }
}

type Reader<T> = (response: IncomingMessage) => Promise<T>;
type Outcome<T> = { value: T } | { error: Error; retryInMs: number | undefined };

function send(
  { url, agent, headers }: Access & { url: URL },
  request: ApiRequest,
  signal: AbortSignal,
): Promise<IncomingMessage> {
  const { method, accept = "application/json", contentType = "application/json" } = request;
  const body = request.body === undefined ? undefined : Buffer.from(JSON.stringify(request.body));
  return sendRequest(url, {
    method,
    agent,
    body,
    signal,
    headers: { ...headers, accept, ...(body && { "content-type": contentType }) },
  });
}

async function readBody(response: IncomingMessage): Promise<string> {
  const body = await readAtMost(response, MAX_REPLY_BYTES);
  if (!body) throw new SlipwayError(`the API server's reply is larger than ${formatBytes(MAX_REPLY_BYTES)}`);
  return body.toString();
}
