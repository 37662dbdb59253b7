import { pause } from "../../../support/async.js";
import { backoffDelay, retryAfterMs } from "../../../support/backoff.js";
import { SlipwayError } from "../../../support/errors.js";
import { HttpClient, type HttpReply } from "../../../support/http.js";
import { isRecord, type JsonObject, tryParseJson } from "../../../support/json.js";
import { MiB } from "../../../support/streams.js";

export interface OcmAccount {
  readonly url: string;
  readonly tokenUrl: string;
  readonly token?: string | undefined;
  readonly clientId?: string | undefined;
  readonly clientSecret?: string | undefined;
}

export class OcmError extends SlipwayError {
  override name = "OcmError";
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

const LIMITS = { timeoutMs: 20_000, maxBytes: 16 * MiB };
const RETRY = { firstMs: 200, maxMs: 3000 };
const MAX_TRIES = 4;
const RENEW_EARLY_MS = 60_000;
const PAGE_SIZE = 100;
const MAX_PAGES = 200;

/** OpenShift Cluster Manager's API, for one account. */
export class OcmClient {
  readonly #account: OcmAccount;
  readonly #http = new HttpClient();
  #refreshToken: string | undefined;
  #access: { token: string; renewAt: number } | undefined;
  #renewal: Promise<string> | undefined;

  constructor(account: OcmAccount) {
    this.#account = account;
    this.#refreshToken = account.token;
  }

  /** `path` is below `/api/clusters_mgmt/v1`. */
  async call<T>(
    method: string,
    path: string,
    { body, signal }: { body?: object | undefined; signal: AbortSignal },
  ): Promise<T> {
    const url = new URL(`${this.#account.url.replace(/\/+$/, "")}/api/clusters_mgmt/v1${path}`);
    let renewed = false;
    for (let tries = 1; ; tries++) {
      const headers = { authorization: `Bearer ${await this.#token()}`, "content-type": "application/json" };
      signal.throwIfAborted();
      const reply = await this.#http.send({
        ...LIMITS,
        url,
        method,
        headers,
        signal,
        body: body && JSON.stringify(body),
      });
      const { status } = reply;
      if (status >= 200 && status < 300) return jsonOf(reply) as T;
      if (status === 401 && !renewed) {
        renewed = true;
        this.#access = undefined;
        continue;
      }
      // Only after these statuses is it certain that repeating the request does nothing twice.
      const repeatable = status === 429 || status === 503 || (status >= 500 && method === "GET");
      const delay = retryAfterMs(reply.headers["retry-after"]) ?? backoffDelay(RETRY, tries);
      if (!repeatable || tries >= MAX_TRIES || delay > RETRY.maxMs) {
        throw new OcmError(
          status,
          `OCM answered ${status}: ${String(jsonOf(reply).reason ?? "no reason given").slice(0, 500)}`,
        );
      }
      await pause(delay, signal);
    }
  }

  /** Like `call`, but returns undefined for a 404. */
  async callIfPresent<T>(method: string, path: string, signal: AbortSignal): Promise<T | undefined> {
    return this.call<T>(method, path, { signal }).catch((error: unknown) => {
      if (error instanceof OcmError && error.status === 404) return undefined;
      throw error;
    });
  }

  /** With a `body`, it calls one of OCM's "inquiry" endpoints, which take POST. */
  async list<T>(
    path: string,
    signal: AbortSignal,
    { search, body }: { search?: string; body?: object } = {},
  ): Promise<T[]> {
    const all: T[] = [];
    for (let page = 1; page <= MAX_PAGES; page++) {
      const query = `page=${page}&size=${PAGE_SIZE}${search ? `&search=${encodeURIComponent(search)}` : ""}`;
      const { items = [], total } = await this.call<{ items?: T[]; total?: number }>(
        body ? "POST" : "GET",
        `${path}?${query}`,
        {
          body,
          signal,
        },
      );
      all.push(...items);
      if (items.length === 0 || (total === undefined ? items.length < PAGE_SIZE : all.length >= total)) return all;
    }
    throw new SlipwayError(`OCM lists more than ${MAX_PAGES} pages of ${path}`);
  }

  async #token(): Promise<string> {
    const { token, clientId } = this.#account;
    if (token && !clientId && isAccessToken(token)) return token;
    if (this.#access && Date.now() < this.#access.renewAt) return this.#access.token;
    // Only one renewal runs at a time, because a refresh token may be good for a single use.
    this.#renewal ??= this.#renew().finally(() => {
      this.#renewal = undefined;
    });
    return this.#renewal;
  }

  async #renew(): Promise<string> {
    const { tokenUrl, clientId, clientSecret = "" } = this.#account;
    const form: Record<string, string> = clientId
      ? { grant_type: "client_credentials", client_id: clientId, scope: "openid" }
      : { grant_type: "refresh_token", client_id: "cloud-services", refresh_token: this.#refreshToken ?? "" };
    const basic = clientId && {
      authorization: `Basic ${Buffer.from(`${clientId}:${clientSecret}`).toString("base64")}`,
    };
    const reply = await this.#http.send({
      ...LIMITS,
      url: new URL(tokenUrl),
      method: "POST",
      headers: { "content-type": "application/x-www-form-urlencoded", ...basic },
      body: new URLSearchParams(form).toString(),
    });
    const { access_token: token, refresh_token: next, expires_in: seconds = 900, error } = jsonOf(reply);
    if (reply.status !== 200 || typeof token !== "string") {
      // Only the error's code is quoted, since its description may repeat the token.
      const code = /^[a-z_]{1,40}$/.test(String(error)) && error ? ` (${error})` : "";
      throw new SlipwayError(`cannot log in to OCM: the token service answered ${reply.status}${code}`);
    }
    if (typeof next === "string") this.#refreshToken = next;
    this.#access = { token, renewAt: Date.now() + Number(seconds) * 1000 - RENEW_EARLY_MS };
    return token;
  }
}

function jsonOf({ body }: HttpReply): JsonObject {
  const parsed = tryParseJson(body.toString());
  return isRecord(parsed) ? parsed : {};
}

function isAccessToken(token: string): boolean {
  const claims = tryParseJson(Buffer.from(token.split(".")[1] ?? "", "base64url").toString());
  return isRecord(claims) && claims.typ === "Bearer";
}
