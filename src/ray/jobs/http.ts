// An HTTP client for Ray's dashboard. It does not use `fetch`, which always sends Sec-Fetch-Mode, because Ray refuses
// writes that look like a browser's.
import { lookup } from "node:dns";
import type { Agent, OutgoingHttpHeaders } from "node:http";
import { InvalidInputError, messageOf } from "../../support/errors.js";
import { readText } from "../../support/files.js";
import { createAgent, sendRequest } from "../../support/http.js";
import { tryParseJson } from "../../support/json.js";
import { proxyFor } from "../../support/proxy.js";
import { formatBytes, MiB, readAtMost } from "../../support/streams.js";
import { authoritiesIfNamed } from "../../support/trust.js";
import { DashboardError, isUntrusted } from "./errors.js";
import type { DashboardTrust } from "./types.js";

export interface DashboardAddress extends DashboardTrust {
  readonly url: string;
  /** Asked before each call, because a Kubernetes token may be renewed. */
  readonly token?: (() => Promise<string | undefined>) | undefined;
  /** PEM, trusted unless `caFile` is given. */
  readonly ca?: string | undefined;
  /** Connect to this address instead of resolving the URL's host. */
  readonly connectTo?: string | undefined;
  /**
   * True for a pod's address that is called from a pod. No proxy is used, and the token may go without TLS, as
   * KubeRay's does.
   */
  readonly onPodNetwork?: boolean;
  readonly onClose?: (() => void) | undefined;
}

export interface Call {
  readonly method: "GET" | "POST" | "PUT" | "DELETE";
  readonly path: string;
  readonly body?: Uint8Array | object;
  /** Leave the token out. */
  readonly anonymous?: boolean;
  readonly silenceMs?: number;
  readonly signal?: AbortSignal | undefined;
  readonly maxReplyBytes?: number;
}

const SILENCE_MS = 60_000;
const MAX_REPLY_BYTES = 500 * MiB;

/** HTTP to one Ray dashboard. Redirects are never followed, so a token goes nowhere else. */
export class DashboardHttp {
  readonly url: string;
  readonly agent: Agent;
  readonly #address: DashboardAddress;

  private constructor(address: DashboardAddress, agent: Agent) {
    this.url = address.url.replace(/\/+$/, "");
    this.agent = agent;
    this.#address = address;
  }

  static async open(address: DashboardAddress): Promise<DashboardHttp> {
    const url = parseAddress(address.url);
    const isPrivate = url.protocol === "https:" || isLoopback(url.hostname) || address.onPodNetwork;
    if (!isPrivate && !address.insecureSkipTlsVerify && (await address.token?.())?.trim()) {
      throw new InvalidInputError(`the token would travel to ${url.host} without TLS, so it is not sent`, {
        hint: "Use an https:// address, or --cluster. On a network that you trust, add --insecure-skip-tls-verify.",
      });
    }
    return new DashboardHttp({ ...address, url: url.href }, await agentFor(url, address));
  }

  async headers(): Promise<OutgoingHttpHeaders> {
    const token = (await this.#address.token?.())?.trim();
    if (token && /[^!-~]/.test(token)) throw new InvalidInputError("the dashboard's token is not one line of ASCII");
    return { "user-agent": "slipway", ...(token && { authorization: `Bearer ${token}` }) };
  }

  /** Throws only if no reply came. */
  async exchange(call: Call): Promise<{ status: number; text: string }> {
    const { method, path, body, signal, silenceMs = SILENCE_MS, maxReplyBytes = MAX_REPLY_BYTES } = call;
    const isJson = body !== undefined && !(body instanceof Uint8Array);
    const headers = {
      ...(!call.anonymous && (await this.headers())),
      ...(isJson && { "content-type": "application/json" }),
    };
    try {
      const options = { method, headers, signal, agent: this.agent, timeout: silenceMs };
      const response = await sendRequest(new URL(this.url + path), {
        ...options,
        body: isJson ? JSON.stringify(body) : body,
      });
      const reply = await readAtMost(response, maxReplyBytes);
      if (!reply) throw new Error(`its reply is larger than ${formatBytes(maxReplyBytes)}`);
      return { status: response.statusCode ?? 0, text: reply.toString() };
    } catch (cause) {
      signal?.throwIfAborted();
      throw this.unreachable(cause);
    }
  }

  async text(call: Call): Promise<string> {
    const { status, text } = await this.exchange(call);
    if (status >= 300) throw this.refusal(status, text);
    return text;
  }

  async json<T>(call: Call): Promise<T> {
    const parsed = tryParseJson(await this.text(call));
    if (typeof parsed === "object" && parsed !== null) return parsed as T;
    const hint = "Check that this is the address of a Ray dashboard.";
    throw new DashboardError(`${this.url} did not answer with JSON`, { status: 200, hint });
  }

  refusal(status: number, text: string): DashboardError {
    if ([302, 401, 403].includes(status)) {
      const hint = "With --address, put the token in RAY_AUTH_TOKEN. `slipway ray dashboard NAME` prints it.";
      return new DashboardError(`the Ray dashboard at ${this.url} wants a valid token (${status})`, { status, hint });
    }
    // Find the reason in the reply: Ray sends a Python traceback, whose last exception it is, and a router sends an
    // HTML page.
    const lines = /^\s*</.test(text) ? [] : text.trim().split("\n");
    const reason = (lines.findLast((line) => /^[\w.]*(Error|Exception): /.test(line)) ?? lines[0] ?? "").slice(0, 500);
    return new DashboardError(`the Ray dashboard answered ${status}${reason && `: ${reason}`}`, { status });
  }

  unreachable(cause: unknown): DashboardError {
    const hint = isUntrusted(cause)
      ? "Name the CA of the cluster's ingress with --ca-file or NODE_EXTRA_CA_CERTS, or use --port-forward."
      : undefined;
    return new DashboardError(`cannot reach the Ray dashboard at ${this.url}: ${messageOf(cause)}`, { hint, cause });
  }

  close(): void {
    this.agent.destroy();
    this.#address.onClose?.();
  }
}

function isLoopback(hostname: string): boolean {
  return /^(127\.[\d.]+|\[::1\]|(.+\.)?localhost)$/.test(hostname);
}

/**
 * The scheme may be left out only for a loopback address. The errors do not quote the address, which can hold a
 * password.
 */
function parseAddress(typed: string): URL {
  const text = typed.trim();
  const hasScheme = /^[a-z][a-z0-9+.-]*:\/\//i.test(text);
  const whole = hasScheme ? text : `http://${text}`;
  const url = URL.canParse(whole) ? new URL(whole) : undefined;
  const refuse = (why: string): InvalidInputError => new InvalidInputError(`the dashboard's address ${why}`);
  if (!url) throw refuse("is not a URL such as https://ray.example.com");
  if (url.username || url.password) throw refuse("holds a user name; put the token in RAY_AUTH_TOKEN");
  if (!hasScheme && !isLoopback(url.hostname))
    throw refuse(`has no scheme; give https://${url.host} or http://${url.host}`);
  if (url.protocol === "ray:")
    throw refuse("starts with ray://, which is for ray.init(); give the dashboard's https:// URL");
  if (!/^https?:$/.test(url.protocol)) throw refuse("must start with https:// or http://");
  if (url.search) throw refuse("has a query; leave out the ? and what follows it");
  // A URL copied from a browser ends in the dashboard's page, such as #/jobs.
  url.hash = "";
  return url;
}

async function agentFor(url: URL, address: DashboardAddress): Promise<Agent> {
  const caFile = address.caFile ?? (address.ca ? undefined : process.env.CF_SDK_CA_CERT_PATH);
  const tls = url.protocol === "https:" && {
    ca: caFile ? await readText(caFile) : (address.ca ?? authoritiesIfNamed()),
    rejectUnauthorized: !address.insecureSkipTlsVerify,
  };
  const isDirect = address.onPodNetwork || address.connectTo || isLoopback(url.hostname);
  const proxy = isDirect ? undefined : proxyFor(url);
  if (proxy) return createAgent(url, proxy, { ...tls });
  // Browsers and curl resolve *.localhost by themselves, but the system's resolver may not.
  const target = address.connectTo ?? (url.hostname.endsWith(".localhost") ? "127.0.0.1" : undefined);
  return createAgent(url, undefined, {
    ...tls,
    // This is shorter than any router's idle timeout, so that a write never meets a connection that is being closed.
    timeout: 4000,
    lookup: (host, options, done) => lookup(target ?? host, options, done),
  });
}
