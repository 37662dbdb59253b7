import { randomBytes } from "node:crypto";
import type { IncomingMessage } from "node:http";
import { createServer } from "node:https";
import { text } from "node:stream/consumers";
import { createAuthority, issueCertificate } from "../../support/certificates.js";
import { isRecord, type JsonObject, tryParseJson } from "../../support/json.js";
import { listen, shutDown } from "../../support/server.js";
import { LOOPBACK } from "../ports.js";

export const SANDBOX_NGC_KEY = "nvapi-sandbox";

export interface NgcCall {
  readonly name: "catalog" | "key check" | "registry token" | "manifest" | "NGC token" | "model info" | "unknown";
  /** The key behind the credential, if the server knows it. */
  readonly key?: string | undefined;
  readonly model?: string | undefined;
}

export interface NgcReply {
  readonly status: number;
  readonly body?: unknown;
  readonly headers?: Record<string, string>;
}

/** NGC's reply about one model. */
export type NgcModel = JsonObject & { name: string; namespace: string; latestTag: string };

export function ngcModel(team: string, name: string, tags: readonly string[] = ["1.0.0"]): NgcModel {
  return {
    name,
    namespace: `nim/${team}`,
    displayName: name.toUpperCase(),
    shortDescription: `A stand-in for the ${name} model`,
    description: "Real replies carry several kilobytes of text here. ".repeat(120),
    tags,
    latestTag: tags[0] ?? "",
    updatedDate: "2025-01-01T00:00:00.000Z",
  };
}

const defaultModels = (): NgcModel[] => [
  ngcModel("meta", "llama-3.1-8b-instruct", ["1.2.2", "1.2", "1"]),
  ngcModel("microsoft", "phi-3-mini-4k-instruct", ["1.2.3", "latest"]),
  ngcModel("mistralai", "mistral-7b-instruct-v0.3", ["1.1.2"]),
];

/** Stands in for NVIDIA's API, registry and token service, all on one TLS port. Each call demands its own credential. */
export class NgcServer {
  url = "";
  ca = "";
  keys = new Set([SANDBOX_NGC_KEY]);
  models: NgcModel[] = defaultModels();
  /** The most entries on a catalog page, whatever is asked for. */
  pageSize = 2;
  calls: NgcCall[] = [];
  /** The most requests that were under way at once. */
  peak = 0;
  /** Each may answer a call in the server's place, or delay it. They see it after its credential is looked up. */
  readonly overrides = new Set<(call: NgcCall, url: URL) => NgcReply | undefined | Promise<NgcReply | undefined>>();
  readonly #tokens = new Map<string, { key: string; scope: string }>();
  #active = 0;

  /** Returns the function that stops it. */
  async listen(): Promise<() => Promise<void>> {
    const lifetimeMs = 365 * 86_400_000;
    const authority = await createAuthority({ commonName: "NGC stand-in CA", lifetimeMs });
    const pair = await issueCertificate({ commonName: "NGC stand-in", hosts: [LOOPBACK], lifetimeMs }, authority);
    const server = createServer(pair, async (request, response) => {
      this.peak = Math.max(this.peak, ++this.#active);
      const { status, body, headers } = await this.#answer(request).catch((): NgcReply => ({ status: 500 }));
      this.#active--;
      response.writeHead(status, headers).end(typeof body === "string" ? body : JSON.stringify(body ?? {}));
    });
    this.ca = authority.cert;
    this.url = `https://${LOOPBACK}:${await listen(server, { host: LOOPBACK, port: 0 }, "the NGC stand-in")}`;
    return () => shutDown(server);
  }

  reset(): void {
    Object.assign(this, { keys: new Set([SANDBOX_NGC_KEY]), models: defaultModels(), pageSize: 2, calls: [], peak: 0 });
    this.overrides.clear();
  }

  async #answer(request: IncomingMessage): Promise<NgcReply> {
    const url = new URL(request.url ?? "/", this.url);
    const [call, reply] = this.#route(request, url, await text(request));
    this.calls.push(call);
    for (const override of this.overrides) {
      const replaced = await override(call, url);
      if (replaced) return replaced;
    }
    return reply;
  }

  #route({ method, headers }: IncomingMessage, { pathname, searchParams }: URL, body: string): [NgcCall, NgcReply] {
    const [scheme, credential = ""] = headers.authorization?.split(" ") ?? [];
    const bearer = scheme === "Bearer" ? credential : "";
    const known = (key: string | undefined): string | undefined => (key && this.keys.has(key) ? key : undefined);
    const viaToken = (scope: string): string | undefined => {
      const token = this.#tokens.get(bearer);
      return token?.scope === scope ? known(token.key) : undefined;
    };
    const personal = bearer.startsWith("nvapi-") ? known(bearer) : undefined;
    const find = (id: string): NgcModel | undefined =>
      this.models.find(({ namespace, name }) => `${namespace}/${name}` === id);
    const guarded = (call: NgcCall, found: (key: string) => unknown): [NgcCall, NgcReply] => {
      const content = call.key && found(call.key);
      return [call, call.key ? { status: content ? 200 : 404, body: content } : { status: 401 }];
    };
    const line = `${method} ${pathname}`;

    if (line === "GET /v2/search/catalog/resources/CONTAINER")
      return [{ name: "catalog" }, this.#page(searchParams.get("q"))];
    if (line === "POST /v3/keys/get-caller-info") {
      const isForm = headers["content-type"] === "application/x-www-form-urlencoded";
      const key = isForm && new URLSearchParams(body).get("credentials") === bearer ? personal : undefined;
      return guarded({ name: "key check", key }, () => ({
        type: "PERSONAL_KEY",
        user: { email: "holder@example.test" },
      }));
    }
    if (line === "GET /proxy_auth") {
      const key = scheme === "Basic" ? known(/^\$oauthtoken:(.*)/.exec(atob(credential))?.[1]) : undefined;
      const scope = /^repository:(.*):pull$/.exec(searchParams.get("scope") ?? "")?.[1] ?? "";
      return guarded({ name: "registry token", key, model: find(scope)?.name }, (holder) => this.#issue(holder, scope));
    }
    if (line === "GET /token" && searchParams.get("service") === "ngc") {
      return guarded({ name: "NGC token", key: scheme === "ApiKey" ? known(credential) : undefined }, (holder) =>
        this.#issue(holder, "ngc"),
      );
    }
    const [, repository, tag] = /^GET \/v2\/(.+)\/manifests\/(.+)$/.exec(line) ?? [];
    if (repository) {
      const model = find(repository);
      const servable = model?.latestTag === tag && headers.accept?.includes("application/vnd.oci.image.index.v1+json");
      return guarded({ name: "manifest", key: viaToken(repository), model: model?.name }, () =>
        servable ? { schemaVersion: 2 } : undefined,
      );
    }
    const [, org, team, image] = /^GET \/v2\/org\/(.+)\/team\/(.+)\/repos\/(.+)$/.exec(line) ?? [];
    if (!image) return [{ name: "unknown" }, { status: 404 }];
    return guarded({ name: "model info", key: personal ?? viaToken("ngc"), model: image }, () =>
      find(`${org}/${team}/${image}`),
    );
  }

  #issue(key: string, scope: string): JsonObject {
    const token = `stand-in-token-${randomBytes(12).toString("hex")}`;
    this.#tokens.set(token, { key, scope });
    return { token, expires_in: 600 };
  }

  #page(query: string | null): NgcReply {
    const search = tryParseJson(query ?? "");
    if (!isRecord(search) || search.query !== "orgName:nim") return { status: 400 };
    const size = Math.min(Number(search.pageSize), this.pageSize);
    const entries = this.models.map(({ name, namespace, latestTag }) => ({
      name,
      resourceId: `${namespace}/${name}`,
      attributes: [{ key: "latestTag", value: latestTag }],
    }));
    const results = [
      { groupValue: "_scored", resources: entries.slice(0, 1) },
      { groupValue: "CONTAINER", resources: entries.slice(Number(search.page) * size).slice(0, size) },
    ];
    return {
      status: 200,
      body: { resultTotal: entries.length, resultPageTotal: Math.ceil(entries.length / size), results },
    };
  }
}
