import type { Agent, OutgoingHttpHeaders } from "node:http";
import { messageOf, SlipwayError } from "../support/errors.js";
import { readText } from "../support/files.js";
import { digest, isRecord, type JsonObject } from "../support/json.js";
import { agentFor, certificatesOf } from "./agent.js";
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
    const current = { ...user, ...this.#fromPlugin?.user };
    const certificates = await certificatesOf(this.#connection.cluster, current);
    const identity = digest(certificates);
    // Requests in flight finish on the old pool, whose idle sockets then time out.
    if (this.#pool?.identity !== identity)
      this.#pool = { agent: await agentFor(this.#connection, certificates), identity };
    const authorization = await authorizationOf(this.#connection, current);
    return {
      agent: this.#pool.agent,
      headers: { ...(authorization && { Authorization: authorization }), ...impersonation(user) },
    };
  }
}

function impersonation(user: JsonObject): OutgoingHttpHeaders {
  const extra = Object.entries(isRecord(user["as-user-extra"]) ? user["as-user-extra"] : {});
  const headers: Array<readonly [string, unknown]> = [
    ["Impersonate-User", user.as],
    ["Impersonate-Uid", user["as-uid"]],
    ["Impersonate-Group", user["as-groups"]],
    ...extra.map(([key, values]) => [`Impersonate-Extra-${encodeURIComponent(key)}`, values] as const),
  ];
  return Object.fromEntries(headers.flatMap(([name, value]) => (value ? [[name, [value].flat().map(String)]] : [])));
}

async function authorizationOf({ server }: Connection, user: JsonObject): Promise<string | undefined> {
  if (user.tokenFile) return `Bearer ${(await readText(String(user.tokenFile))).trim()}`;
  if (user.token) return `Bearer ${user.token}`;
  if (user.username) return `Basic ${Buffer.from(`${user.username}:${user.password ?? ""}`).toString("base64")}`;
  if (!user["auth-provider"]) return undefined;

  // The library knows how to refresh these. It is large, so no other login loads it.
  const { KubeConfig } = await import("@kubernetes/client-node/dist/config.js");
  const config = new KubeConfig();
  config.loadFromClusterAndUser(
    { name: "it", server, skipTLSVerify: true },
    { name: "it", authProvider: user["auth-provider"] },
  );
  const options: { headers?: OutgoingHttpHeaders } = {};
  await config.applyToHTTPSOptions(options);
  return options.headers?.Authorization as string | undefined;
}
