import {
  Agent as HttpAgent,
  request as httpRequest,
  type IncomingHttpHeaders,
  type OutgoingHttpHeaders,
} from "node:http";
import { Agent as HttpsAgent, request as httpsRequest } from "node:https";
import { HttpProxyAgent, HttpsProxyAgent } from "hpagent";
import { onAbort, openScope, unlessAborted } from "./async.js";
import { getOrCreate } from "./collections.js";
import { formatDuration } from "./duration.js";
import { messageOf, SlipwayError } from "./errors.js";
import { proxyFor } from "./proxy.js";
import { formatBytes, readAtMost } from "./streams.js";
import { authoritiesIfNamed, trustedAuthorities } from "./trust.js";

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
    const exchange = new Promise<HttpReply>((resolve, reject) => {
      const options = { method, agent: this.#agentFor(url), headers: { "user-agent": "slipway", ...headers } };
      const outgoing = (url.protocol === "http:" ? httpRequest : httpsRequest)(url, options, async (response) => {
        const bytes = await readAtMost(response, maxBytes).catch(reject);
        if (bytes) resolve({ status: response.statusCode ?? 0, headers: response.headers, body: bytes });
        else reject(new Error(`the reply is larger than the limit of ${formatBytes(maxBytes)}`));
      });
      outgoing
        .on("error", reject)
        .on(
          "close",
          onAbort(scope.signal, () => outgoing.destroy()),
        )
        .end(body);
    });
    try {
      // A request that waits for a proxy's tunnel does not end when it is destroyed.
      return await unlessAborted(exchange, scope.signal);
    } catch (cause) {
      signal?.throwIfAborted();
      throw new HttpFailure(`${url.host}: ${messageOf(scope.signal.reason ?? cause)}`);
    } finally {
      setImmediate(scope.close);
    }
  }

  close(): void {
    for (const agent of this.#agents.values()) agent.destroy();
  }

  #agentFor(url: URL): HttpAgent {
    const proxy = proxyFor(url);
    return getOrCreate(this.#agents, `${url.protocol} ${proxy}`, () => {
      const options = { keepAlive: true, timeout: 30_000, minVersion: "TLSv1.2", ca: this.#ca } as const;
      if (url.protocol === "http:") return proxy ? new HttpProxyAgent({ ...options, proxy }) : new HttpAgent(options);
      return proxy
        ? new HttpsProxyAgent({ ...options, proxy, proxyRequestOptions: { ca: this.#ca } })
        : new HttpsAgent(options);
    });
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
