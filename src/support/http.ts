import {
  Agent as HttpAgent,
  request as httpRequest,
  type IncomingHttpHeaders,
  type IncomingMessage,
  type OutgoingHttpHeaders,
} from "node:http";
import { type AgentOptions, Agent as HttpsAgent, request as httpsRequest, type RequestOptions } from "node:https";
import { createSecureContext } from "node:tls";
import { HttpProxyAgent, HttpsProxyAgent } from "hpagent";
import { onAbort, openScope, unlessAborted } from "./async.js";
import { getOrCreate } from "./collections.js";
import { formatDuration } from "./duration.js";
import { messageOf, SlipwayError } from "./errors.js";
import { proxyFor } from "./proxy.js";
import { formatBytes, readAtMost } from "./streams.js";
import { authoritiesIfNamed, trustedAuthorities } from "./trust.js";

export interface SendOptions extends Omit<RequestOptions, "headers"> {
  readonly headers?: OutgoingHttpHeaders | undefined;
  readonly body?: string | Uint8Array | undefined;
}

/**
 * Sends one request, and resolves once the reply's headers are in. It follows no redirect. `signal` also ends the
 * reading of the body, and `timeout` is the longest silence.
 */
export function sendRequest(url: URL, { body, headers, signal, ...options }: SendOptions): Promise<IncomingMessage> {
  const send = url.protocol === "http:" ? httpRequest : httpsRequest;
  const response = new Promise<IncomingMessage>((resolve, reject) => {
    const length = body !== undefined && { "content-length": Buffer.byteLength(body) };
    const request = send(url, { ...options, headers: { "user-agent": "slipway", ...length, ...headers } }, resolve);
    const unsubscribe = onAbort(signal, () => request.destroy(signal?.reason));
    if (options.timeout) request.on("timeout", () => request.destroy(new Error("it did not answer in time")));
    request.on("error", reject).on("close", unsubscribe).end(body);
  });
  // A request that waits for a proxy's tunnel does not end when it is destroyed.
  return unlessAborted(response, signal);
}

/** A pool of connections to `url`, through `proxy` if there is one. */
export function createAgent(
  url: URL,
  proxy: string | undefined,
  { ca, cert, key, minVersion, ...rest }: AgentOptions,
): HttpAgent {
  const options = { keepAlive: true, ...rest };
  if (url.protocol === "http:") return proxy ? new HttpProxyAgent({ ...options, proxy }) : new HttpAgent(options);
  // Made once, since each new connection would otherwise parse every certificate again.
  const secure = { ...options, secureContext: createSecureContext({ ca, cert, key, minVersion }) };
  if (!proxy) return new HttpsAgent(secure);
  return new HttpsProxyAgent({ ...secure, proxy, proxyRequestOptions: { ca: ca as string[] | undefined } });
}

export interface HttpRequest {
  readonly url: URL;
  readonly method?: string;
  readonly headers?: OutgoingHttpHeaders;
  readonly body?: string | undefined;
  /** For the whole exchange, body included. */
  readonly timeoutMs: number;
  readonly maxBytes: number;
  readonly signal?: AbortSignal | undefined;
}

export interface HttpReply {
  readonly status: number;
  readonly headers: IncomingHttpHeaders;
  readonly body: Buffer;
}

/** No whole reply came. The message names the host, never the path or query, which may hold a secret. */
export class HttpFailure extends SlipwayError {
  override name = "HttpFailure";
}

/**
 * For services outside the cluster. It honours `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`, bounds time and size,
 * and follows no redirect, which could carry a credential to another host.
 */
export class HttpClient {
  readonly #agents = new Map<string, HttpAgent>();
  readonly #ca: string[] | undefined;

  /** `extraCa` is PEM, trusted in addition to the usual authorities. */
  constructor(extraCa?: string) {
    // Naming any CA makes Node forget both its own and those of NODE_EXTRA_CA_CERTS.
    this.#ca = extraCa ? [...trustedAuthorities(), extraCa] : authoritiesIfNamed();
  }

  async send({ url, method = "GET", headers, body, timeoutMs, maxBytes, signal }: HttpRequest): Promise<HttpReply> {
    const scope = openScope(signal, {
      ms: timeoutMs,
      error: () => new Error(`no answer in ${formatDuration(timeoutMs)}`),
    });
    try {
      const options = { method, body, agent: this.#agentFor(url), headers, signal: scope.signal };
      const response = await sendRequest(url, options);
      const bytes = await readAtMost(response, maxBytes);
      if (!bytes) throw new Error(`the reply is larger than the limit of ${formatBytes(maxBytes)}`);
      return { status: response.statusCode ?? 0, headers: response.headers, body: bytes };
    } catch (cause) {
      signal?.throwIfAborted();
      throw new HttpFailure(`${url.host}: ${messageOf(scope.signal.reason ?? cause)}`);
    } finally {
      scope.detach();
    }
  }

  close(): void {
    for (const agent of this.#agents.values()) agent.destroy();
  }

  #agentFor(url: URL): HttpAgent {
    const proxy = proxyFor(url);
    const options = { timeout: 30_000, minVersion: "TLSv1.2", ca: this.#ca } as const;
    return getOrCreate(this.#agents, `${url.protocol} ${proxy}`, () => createAgent(url, proxy, options));
  }
}

export function isLoopback(url: URL): boolean {
  return /^(localhost|127\.[\d.]+|\[::1\])$/.test(url.hostname);
}

/** Whether a credential may be sent there: over TLS, or without leaving this machine. */
export function isPrivateChannel(url: string): boolean {
  if (!URL.canParse(url)) return false;
  const parsed = new URL(url);
  return parsed.protocol === "https:" || (parsed.protocol === "http:" && isLoopback(parsed));
}
