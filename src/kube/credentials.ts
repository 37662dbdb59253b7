import type { Agent, OutgoingHttpHeaders } from "node:http";
import type { RequestOptions } from "node:https";
import { getProxyForUrl } from "proxy-from-env";
import { messageOf, SlipwayError } from "../support/errors.js";
import { readText } from "../support/files.js";
import { isLoopback } from "../support/http.js";
import { digest } from "../support/json.js";
import type { Connection } from "./kubeconfig.js";

/** What a request needs to reach the API server as the configured user. */
export interface Access {
  readonly agent: Agent;
  readonly headers: OutgoingHttpHeaders;
}

const REREAD_MS = 60_000;

/** Keeps credentials fresh, and one connection pool for as long as the certificates stay the same. */
export class Credentials {
  readonly #connection: Connection;
  #access: Promise<Access> | undefined;
  #readAt = 0;
  #pool: { agent: Agent; identity: string } | undefined;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  current(): Promise<Access> {
    if (!this.#access || performance.now() - this.#readAt > REREAD_MS) {
      this.#readAt = performance.now();
      this.#access = this.#read().catch((cause: unknown) => {
        this.#access = undefined;
        // A plugin's output is a credential, and the JSON parser would quote it.
        const reason = cause instanceof SyntaxError ? "the exec plugin did not print JSON" : messageOf(cause).trim();
        throw new SlipwayError(`cannot get credentials for ${this.#connection.server}: ${reason}`);
      });
    }
    return this.#access;
  }

  /** Call when the server refuses: the token or the CA may have been rotated. */
  invalidate(): void {
    this.#access = undefined;
  }

  dropIdleConnections(): void {
    for (const socket of Object.values(this.#pool?.agent.freeSockets ?? {}).flat()) socket?.destroy();
  }

  close(): void {
    this.#pool?.agent.destroy();
  }

  async #read(): Promise<Access> {
    const options = await authenticate(this.#connection);
    const identity = digest([options.ca, options.cert, options.key].map(String));
    if (this.#pool?.identity !== identity) {
      // Requests in flight finish on the old pool, whose idle sockets then time out.
      const agent = Object.assign(options.agent as Agent & { options: object }, {
        keepAlive: true,
        maxFreeSockets: 32,
      });
      Object.assign(agent.options, { keepAlive: true, noDelay: true, timeout: IDLE_SOCKET_MS });
      this.#pool = { agent, identity };
    }
    const basic = options.auth ? { Authorization: `Basic ${Buffer.from(options.auth).toString("base64")}` } : {};
    return { agent: this.#pool.agent, headers: { ...basic, ...(options.headers as OutgoingHttpHeaders) } };
  }
}

// Below the idle limit of the API server (90 s) and common load balancers (60 s), so that they never close first.
const IDLE_SOCKET_MS = 45_000;

async function authenticate({ server, cluster, user }: Connection): Promise<RequestOptions> {
  const { KubeConfig } = await import("@kubernetes/client-node/dist/config.js");
  // The library knows neither `tokenFile` nor the proxy variables, both of which kubectl honours.
  const token = user.tokenFile ? (await readText(String(user.tokenFile))).trim() : user.token;
  const isLocal = isLoopback(new URL(server));
  const proxy = cluster["proxy-url"] ?? (isLocal ? undefined : getProxyForUrl(server) || undefined);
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
