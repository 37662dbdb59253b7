import pLimit, { type LimitFunction } from "p-limit";
import { pause } from "../../support/async.js";
import { retryAfterMs } from "../../support/backoff.js";
import { InvalidInputError, messageOf } from "../../support/errors.js";
import { HttpClient, HttpFailure, type HttpReply, isPrivateChannel } from "../../support/http.js";
import { isRecord, type JsonObject, tryParseJson } from "../../support/json.js";
import { MiB } from "../../support/streams.js";
import { type NimModel, toModel } from "../model.js";
import { type CatalogEntry, parseCatalogPage } from "./catalog.js";
import { KeyRejectedError, ModelDeniedError, NgcUnavailableError } from "./errors.js";
import { Progress } from "./progress.js";

export interface NgcOptions {
  readonly apiUrl?: string | undefined;
  readonly registryUrl?: string | undefined;
  readonly authUrl?: string | undefined;
  /** PEM, trusted in addition to the usual authorities. */
  readonly ca?: string | undefined;
  readonly timeoutMs?: number | undefined;
  readonly concurrency?: number | undefined;
  readonly requestsPerSecond?: number | undefined;
  /** Called for every request. No URL holds a key. `status` is undefined if no reply came. */
  readonly onRequest?: ((call: string, url: URL, status: number | undefined) => void) | undefined;
}

const NGC_DEFAULTS = {
  apiUrl: "https://api.ngc.nvidia.com",
  registryUrl: "https://nvcr.io",
  authUrl: "https://authn.nvidia.com",
  timeoutMs: 30_000,
  concurrency: 4,
  requestsPerSecond: 20,
} as const;

const MAX_CATALOG_PAGES = 50;
const MAX_PAGE_BYTES = 32 * MiB;
const MAX_REPLY_BYTES = 2 * MiB;
const DENIED = [402, 403, 404, 412, 451];
const MANIFEST_TYPES = [
  "application/vnd.oci.image.index.v1+json",
  "application/vnd.oci.image.manifest.v1+json",
  "application/vnd.docker.distribution.manifest.list.v2+json",
  "application/vnd.docker.distribution.manifest.v2+json",
].join(", ");

interface Call {
  readonly name: string;
  readonly base: "apiUrl" | "registryUrl" | "authUrl";
  readonly path: string;
  readonly query?: Record<string, string>;
  readonly headers?: Record<string, string>;
  readonly form?: Record<string, string>;
  /** The HTTP statuses which mean that the key is rejected. */
  readonly rejects?: readonly number[];
  /** The model that the call is about, if any. */
  readonly model?: string;
  readonly maxBytes?: number;
}

/** NGC's calls, one method each. It keeps nothing that depends on a key, and paces all its callers together. */
export class NgcClient {
  readonly #options: NgcOptions;
  readonly #http: HttpClient;
  readonly #limit: LimitFunction;
  #nextStartAt = 0;
  /** The pages of a catalog whose reading was cut short. */
  readonly #pages = new Progress<number, ReturnType<typeof parseCatalogPage>>();

  constructor(options: NgcOptions = {}) {
    for (const url of [options.apiUrl, options.registryUrl, options.authUrl]) {
      if (url !== undefined && !isPrivateChannel(url)) throw new InvalidInputError(`"${url}" is not an https URL`);
    }
    this.#options = options;
    this.#http = new HttpClient(options.ca);
    this.#limit = pLimit(this.concurrency);
  }

  get concurrency(): number {
    return this.#options.concurrency ?? NGC_DEFAULTS.concurrency;
  }

  async catalog(signal?: AbortSignal): Promise<CatalogEntry[]> {
    const read = this.#pages.resume("", 3_600_000);
    const byId = new Map<string, CatalogEntry>();
    for (let page = 0, pages = 1; page < pages; page++) {
      const query = { q: JSON.stringify({ query: "orgName:nim", page, pageSize: 1000 }) };
      const path = "/v2/search/catalog/resources/CONTAINER";
      const call = { name: "catalog", base: "apiUrl", path, query, maxBytes: MAX_PAGE_BYTES } as const;
      const { entries, pageCount } = read.get(page) ?? parseCatalogPage(await this.#call(call, signal));
      if (pageCount > MAX_CATALOG_PAGES)
        throw new NgcUnavailableError(`the catalog has over ${MAX_CATALOG_PAGES} pages`);
      read.set(page, { entries, pageCount });
      for (const entry of entries) byId.set(entry.resourceId, entry);
      pages = pageCount;
    }
    this.#pages.finish();
    return [...byId.values()];
  }

  /** The reply holds personal data, so none of it leaves this method. */
  async checkKey(key: string, signal?: AbortSignal): Promise<void> {
    const headers = { authorization: `Bearer ${key}` };
    const path = "/v3/keys/get-caller-info";
    await this.#call(
      { name: "key check", base: "apiUrl", path, headers, form: { credentials: key }, rejects: [401, 403] },
      signal,
    );
  }

  /** Resolves if the key may pull this model. */
  async probeManifest(
    key: string,
    { name: model, resourceId, latestTag }: CatalogEntry,
    signal?: AbortSignal,
  ): Promise<void> {
    const token = await this.#token(
      {
        name: "registry token",
        base: "registryUrl",
        path: "/proxy_auth",
        query: { account: "$oauthtoken", offline_token: "true", scope: `repository:${resourceId}:pull` },
        headers: { authorization: `Basic ${Buffer.from(`$oauthtoken:${key}`).toString("base64")}` },
        rejects: [401],
        model,
      },
      signal,
    );
    const headers = { authorization: `Bearer ${token}`, accept: MANIFEST_TYPES };
    await this.#call(
      { name: "manifest", base: "registryUrl", path: `/v2/${resourceId}/manifests/${latestTag}`, headers, model },
      signal,
    );
  }

  /** Trades a legacy key for the token that `modelInfo` needs. */
  exchangeKey(key: string, signal?: AbortSignal): Promise<string> {
    const headers = { authorization: `ApiKey ${key}` };
    return this.#token(
      { name: "NGC token", base: "authUrl", path: "/token", query: { service: "ngc" }, headers, rejects: [401, 403] },
      signal,
    );
  }

  async modelInfo(bearer: string, { name, resourceId }: CatalogEntry, signal?: AbortSignal): Promise<NimModel> {
    const [org, team, image] = resourceId.split("/");
    const path = `/v2/org/${org}/team/${team}/repos/${image}`;
    const headers = { authorization: `Bearer ${bearer}` };
    const query = { "resolve-labels": "true" };
    const model = toModel(
      await this.#call({ name: "model info", base: "apiUrl", path, query, headers, model: name }, signal),
    );
    if (!model) throw new NgcUnavailableError(`the model info for ${name} names no model`);
    return model;
  }

  close(): void {
    this.#http.close();
  }

  async #token(call: Call, signal: AbortSignal | undefined): Promise<string> {
    const { token } = await this.#call(call, signal);
    if (typeof token !== "string" || !token)
      throw new NgcUnavailableError(`the reply to the ${call.name} request holds no token`);
    return token;
  }

  // Messages quote no part of a reply: a server can echo the key.
  async #call(call: Call, signal: AbortSignal | undefined): Promise<JsonObject> {
    const { status, headers, body } = await this.#limit(() => this.#send(call, signal));
    const answer = `NVIDIA answered ${status} to the ${call.name} request${call.model ? ` for ${call.model}` : ""}`;
    if (call.rejects?.includes(status)) throw new KeyRejectedError(`the key was rejected: ${answer}`);
    if (call.model && DENIED.includes(status)) throw new ModelDeniedError(answer);
    // A 429 asks us to stop even if it does not say for how long.
    const waitMs = retryAfterMs(headers["retry-after"]) ?? (status === 429 ? 0 : undefined);
    if (status !== 200) throw new NgcUnavailableError(answer, waitMs);
    const reply = tryParseJson(body.toString());
    if (!isRecord(reply)) throw new NgcUnavailableError(`${answer}, but not with JSON`);
    return reply;
  }

  async #send(
    { name, base, path, query, headers, form, maxBytes = MAX_REPLY_BYTES }: Call,
    signal: AbortSignal | undefined,
  ): Promise<HttpReply> {
    const { timeoutMs = NGC_DEFAULTS.timeoutMs, onRequest } = this.#options;
    const url = new URL((this.#options[base] ?? NGC_DEFAULTS[base]).replace(/\/$/, "") + path);
    url.search = new URLSearchParams(query).toString();
    await this.#pace(signal);
    let reply: HttpReply | undefined;
    try {
      reply = await this.#http.send({
        url,
        method: form ? "POST" : "GET",
        headers: {
          accept: "application/json",
          ...headers,
          ...(form && { "content-type": "application/x-www-form-urlencoded" }),
        },
        body: form && new URLSearchParams(form).toString(),
        timeoutMs,
        maxBytes,
        signal,
      });
      return reply;
    } catch (error) {
      throw error instanceof HttpFailure
        ? new NgcUnavailableError(`the ${name} request failed: ${messageOf(error)}`)
        : error;
    } finally {
      onRequest?.(name, url, reply?.status);
    }
  }

  async #pace(signal: AbortSignal | undefined): Promise<void> {
    signal?.throwIfAborted();
    const startAt = Math.max(this.#nextStartAt, performance.now());
    this.#nextStartAt = startAt + 1000 / (this.#options.requestsPerSecond ?? NGC_DEFAULTS.requestsPerSecond);
    if (startAt > performance.now()) await pause(startAt - performance.now(), signal);
  }
}
