import type { Agent, OutgoingHttpHeaders } from "node:http";
import type { RequestOptions } from "node:https";
import { messageOf, SlipwayError } from "../support/errors.js";
import { readText } from "../support/files.js";
import { isLoopback } from "../support/http.js";
import { digest, isRecord, type JsonObject } from "../support/json.js";
import { proxyFor } from "../support/proxy.js";
import { trustedAuthorities } from "../support/trust.js";
import type { ExecCredential } from "./exec-plugin.js";
import type { Connection } from "./kubeconfig.js";

/** What a request needs to reach the API server as the configured user. */
export interface Access {
  readonly agent: Agent;
  readonly headers: OutgoingHttpHeaders;
}

const REREAD_MS = 60_000;
const STATIC_CREDENTIALS = ["token", "tokenFile", "username", "client-certificate", "client-certificate-data"];

/** Keeps credentials fresh, and one connection pool for as long as the certificates stay the same. */
export class Credentials {
  readonly #connection: Connection;
  #access: Promise<Access> | undefined;
  /** Undefined while a read is under way, which may wait for the user to sign in. */
  #readAt: number | undefined;
  #fromPlugin: ExecCredential | undefined;
  #pool: { agent: Agent; identity: string } | undefined;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  current(): Promise<Access> {
    const hasExpired = Date.now() >= (this.#fromPlugin?.expiresAt ?? Infinity);
    if (!this.#access || (this.#readAt !== undefined && (hasExpired || performance.now() - this.#readAt > REREAD_MS))) {
      if (hasExpired) this.#fromPlugin = undefined;
      this.#readAt = undefined;
      this.#access = this.#read().then(
        (access) => {
          this.#readAt = performance.now();
          return access;
        },
        (cause: unknown) => {
          this.#access = undefined;
          // An auth provider's output is a credential, and the JSON parser would quote it.
          const reason =
            cause instanceof SyntaxError ? "the auth provider did not print JSON" : messageOf(cause).trim();
          const hint = cause instanceof SlipwayError ? cause.hint : undefined;
          throw new SlipwayError(`cannot get credentials for ${this.#connection.server}: ${reason}`, { hint });
        },
      );
    }
    return this.#access;
  }

  /** Call when the server refuses: the token or the CA may have been rotated. */
  invalidate(): void {
    // Requests that are refused together share one new read, and so one sign-in.
    if (this.#readAt === undefined) return;
    this.#access = undefined;
    this.#fromPlugin = undefined;
  }

  dropIdleConnections(): void {
    for (const socket of Object.values(this.#pool?.agent.freeSockets ?? {}).flat()) socket?.destroy();
  }

  close(): void {
    this.#pool?.agent.destroy();
  }

  async #read(): Promise<Access> {
    const { exec, ...user } = this.#connection.user;
    // As in kubectl, a credential in the kubeconfig wins over the plugin.
    if (isRecord(exec) && !STATIC_CREDENTIALS.some((field) => user[field])) {
      const { runExecPlugin } = await import("./exec-plugin.js");
      this.#fromPlugin ??= await runExecPlugin(exec, this.#connection.cluster);
    }
    const options = await authenticate({ ...this.#connection, user: { ...user, ...this.#fromPlugin?.user } });
    const identity = digest([options.ca, options.cert, options.key].map(String));
    if (this.#pool?.identity !== identity) {
      // Requests in flight finish on the old pool, whose idle sockets then time out.
      const agent = Object.assign(options.agent as Agent & { options: object }, {
        keepAlive: true,
        maxFreeSockets: 32,
      });
      Object.assign(agent.options, { keepAlive: true, noDelay: true, timeout: IDLE_SOCKET_MS });
      if (!options.ca) Object.assign(agent.options, { ca: trustedAuthorities() });
      this.#pool = { agent, identity };
    }
    const basic = options.auth ? { Authorization: `Basic ${Buffer.from(options.auth).toString("base64")}` } : {};
    return {
      agent: this.#pool.agent,
      headers: { ...basic, ...(options.headers as OutgoingHttpHeaders), ...impersonation(user) },
    };
  }
}

// Below the idle limit of the API server (90 s) and common load balancers (60 s), so that they never close first.
const IDLE_SOCKET_MS = 45_000;

/** The library sends only the user's name. */
function impersonation(user: JsonObject): OutgoingHttpHeaders {
  const extra = Object.entries(isRecord(user["as-user-extra"]) ? user["as-user-extra"] : {});
  const headers: Array<readonly [string, unknown]> = [
    ["Impersonate-Uid", user["as-uid"]],
    ["Impersonate-Group", user["as-groups"]],
    ...extra.map(([key, values]) => [`Impersonate-Extra-${encodeURIComponent(key)}`, values] as const),
  ];
  return Object.fromEntries(headers.flatMap(([name, value]) => (value ? [[name, [value].flat().map(String)]] : [])));
}

async function authenticate({ server, cluster, user }: Connection): Promise<RequestOptions> {
  const { KubeConfig } = await import("@kubernetes/client-node/dist/config.js");
  // The library knows neither `tokenFile` nor the proxy variables, both of which kubectl honours.
  const token = user.tokenFile ? (await readText(String(user.tokenFile))).trim() : user.token;
  const isLocal = isLoopback(new URL(server));
  const proxy = cluster["proxy-url"] ?? (isLocal ? undefined : proxyFor(new URL(server)));
  // It also refuses plain HTTP, as `kubectl proxy` serves, unless verification is off.
  const plain = server.startsWith("http:") && isLocal ? { "insecure-skip-tls-verify": true } : {};

  const config = new KubeConfig();
  config.loadFromString(
    JSON.stringify({
      clusters: [{ name: "it", cluster: { ...cluster, ...plain, "proxy-url": proxy } }],
      users: [{ name: "it", user: { ...user, token } }],
      contexts: [{ name: "it", context: { cluster: "it", user: "it" } }],
      "current-context": "it",
    }),
  );
  const options: RequestOptions = {};
  await config.applyToHTTPSOptions(options);
  return options;
}
