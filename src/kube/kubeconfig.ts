import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, dirname, join, resolve } from "node:path";
import { readDocument } from "../support/documents.js";
import { InvalidInputError, SlipwayError } from "../support/errors.js";
import { readText } from "../support/files.js";
import { isRecord, type JsonObject } from "../support/json.js";
import { didYouMean } from "../support/nearest.js";

/** How to find a cluster. With nothing set: `KUBECONFIG`, then `~/.kube/config`, then the pod's service account. */
export interface ConnectionOptions {
  /** Path of a kubeconfig file. */
  readonly kubeconfig?: string | undefined;
  /** A context in it. Default: its current one. */
  readonly context?: string | undefined;
  /** Default: the context's, else the pod's, else `default`. */
  readonly namespace?: string | undefined;
  /** The API server's URL, to connect without a kubeconfig. */
  readonly server?: string | undefined;
  /** A bearer token for `server`. */
  readonly token?: string | undefined;
  /** Path of the CA bundle for `server`. */
  readonly caFile?: string | undefined;
  /** Accept any certificate from `server`. */
  readonly insecureSkipTlsVerify?: boolean | undefined;
}

/** One context, resolved. `cluster` and `user` are kubeconfig entries, with absolute paths. */
export interface Connection {
  readonly server: string;
  readonly namespace: string;
  /** Extensions of the file, the cluster and the context, by name; the narrowest wins. */
  readonly extensions: Readonly<JsonObject>;
  readonly cluster: JsonObject;
  readonly user: JsonObject;
}

/** A parsed kubeconfig, and the path that its relative paths start from. */
export interface KubeconfigFile {
  readonly path: string;
  readonly content: JsonObject;
}

const SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount";
const PATH_FIELDS = ["certificate-authority", "client-certificate", "client-key", "tokenFile"];

export async function loadConnection(options: ConnectionOptions = {}): Promise<Connection> {
  const connection = await findConnection(options);
  if (!URL.canParse(connection.server) || !/^https?:/.test(connection.server)) {
    throw new InvalidInputError(`the API server address "${connection.server}" is not an https URL`);
  }
  return { ...connection, namespace: options.namespace ?? connection.namespace };
}

async function findConnection(options: ConnectionOptions): Promise<Connection> {
  const { server, token, caFile, insecureSkipTlsVerify, kubeconfig, context } = options;
  if (server) {
    const cluster = { server, "certificate-authority": caFile, "insecure-skip-tls-verify": insecureSkipTlsVerify };
    return { server, namespace: "default", extensions: {}, cluster, user: { token } };
  }
  const candidates = (process.env.KUBECONFIG || join(homedir(), ".kube", "config")).split(delimiter);
  const paths = kubeconfig ? [kubeconfig] : candidates.filter((path) => existsSync(path));
  if (paths.length > 0) return selectContext(await Promise.all(paths.map(readKubeconfig)), context);
  if (process.env.KUBERNETES_SERVICE_HOST && existsSync(`${SERVICE_ACCOUNT}/token`)) return inCluster();
  throw new SlipwayError(`no kubeconfig found (looked for ${candidates.join(", ")})`, {
    hint: "Pass --kubeconfig or set KUBECONFIG. To try Slipway without a cluster, run: slipway sandbox up",
  });
}

async function readKubeconfig(path: string): Promise<KubeconfigFile> {
  const content = (await readDocument(path)) ?? {};
  if (!isRecord(content)) throw new InvalidInputError(`${path} is not a kubeconfig`);
  return { path, content };
}

/** Merges files as kubectl does: the first to define a name, or a current context, wins. */
export function selectContext(files: readonly KubeconfigFile[], requested?: string): Connection {
  const source = files.map(({ path }) => path).join(", ");
  const find = (type: "context" | "cluster" | "user", name: unknown): JsonObject => {
    const entries = files.flatMap(({ path, content }) =>
      records(content[`${type}s`]).map((entry) => ({ path, entry })),
    );
    const found = entries.find(({ entry }) => String(entry.name) === String(name));
    if (found) return withAbsolutePaths(found.entry[type], dirname(found.path));
    const names = entries.map(({ entry }) => String(entry.name));
    throw new InvalidInputError(`${source} has no ${type} named "${name ?? ""}".${didYouMean(String(name), names)}`);
  };

  const current = requested ?? files.map(({ content }) => content["current-context"]).find(Boolean);
  if (!current) {
    throw new InvalidInputError(`${source} sets no current context`, {
      hint: "Pass --context, or log in to a cluster.",
    });
  }
  const context = find("context", current);
  const cluster = find("cluster", context.cluster);
  const extensions = [...files.map(({ content }) => content).reverse(), cluster, context]
    .flatMap((holder) => records(holder.extensions))
    .map(({ name, extension }) => [String(name), extension] as const);
  return {
    server: String(cluster.server ?? ""),
    namespace: String(context.namespace || "default"),
    extensions: Object.fromEntries(extensions),
    cluster,
    user: context.user ? find("user", context.user) : {},
  };
}

function records(list: unknown): JsonObject[] {
  return Array.isArray(list) ? list.filter(isRecord) : [];
}

function withAbsolutePaths(entry: unknown, directory: string): JsonObject {
  const result = isRecord(entry) ? { ...entry } : {};
  for (const field of PATH_FIELDS) {
    if (result[field]) result[field] = resolve(directory, String(result[field]));
  }
  if (isRecord(result.exec) && /[\\/]/.test(String(result.exec.command))) {
    result.exec = { ...result.exec, command: resolve(directory, String(result.exec.command)) };
  }
  return result;
}

async function inCluster(): Promise<Connection> {
  const { KUBERNETES_SERVICE_HOST: host = "", KUBERNETES_SERVICE_PORT: port = "443" } = process.env;
  const server = `https://${host.includes(":") ? `[${host}]` : host}:${port}`;
  return {
    server,
    namespace: (await readText(`${SERVICE_ACCOUNT}/namespace`)).trim(),
    extensions: {},
    cluster: { server, "certificate-authority": `${SERVICE_ACCOUNT}/ca.crt` },
    user: { tokenFile: `${SERVICE_ACCOUNT}/token` },
  };
}
