// A kubeconfig's `exec` entry, by client-go's protocol. Every EKS, GKE and AKS kubeconfig has one.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { codeOf, SlipwayError } from "../support/errors.js";
import { readText } from "../support/files.js";
import { isRecord, type JsonObject, tryParseJson, valueAt } from "../support/json.js";
import { MiB, readAtMost } from "../support/streams.js";

export interface ExecCredential {
  /** Fields of a kubeconfig's user. */
  readonly user: JsonObject;
  /** In epoch milliseconds. Infinity for one that lasts until the server refuses it. */
  readonly expiresAt: number;
}

export async function runExecPlugin(exec: JsonObject, cluster: JsonObject): Promise<ExecCredential> {
  const { apiVersion, interactiveMode, provideClusterInfo, installHint } = exec;
  const command = String(exec.command ?? "");
  if (!command) throw new SlipwayError("the kubeconfig's exec entry has no command");
  const interactive = interactiveMode !== "Never" && process.stdin.isTTY === true;
  if (interactiveMode === "Always" && !interactive)
    throw new SlipwayError(`the exec plugin ${command} needs a terminal, and standard input is not one`);

  const spec = { interactive, cluster: provideClusterInfo ? await clusterInfo(cluster) : undefined };
  const variables = listOf(exec.env)
    .filter(isRecord)
    .map(({ name, value }) => [name, value]);
  const child = spawn(command, listOf(exec.args).map(String), {
    env: {
      ...process.env,
      ...Object.fromEntries(variables),
      KUBERNETES_EXEC_INFO: JSON.stringify({ kind: "ExecCredential", apiVersion, spec }),
    },
    // A plugin talks to the user on stderr, for example to show a device code.
    stdio: [interactive ? "inherit" : "ignore", "pipe", "inherit"],
  });
  const [output, [code, signal]] = await Promise.all([readAtMost(child.stdout, MiB), once(child, "exit")]).catch(
    (cause: unknown) => {
      const problem = codeOf(cause) === "ENOENT" ? "is not installed" : `cannot be run (${codeOf(cause)})`;
      throw new SlipwayError(`the exec plugin ${command} ${problem}`, {
        hint: typeof installHint === "string" ? installHint.trim() : undefined,
      });
    },
  );
  if (code !== 0) throw new SlipwayError(`the exec plugin ${command} failed with ${signal ?? `exit code ${code}`}`);
  return parseCredential(String(output ?? ""), apiVersion);
}

// No message quotes the output, which is a credential.
function parseCredential(output: string, apiVersion: unknown): ExecCredential {
  const reply = tryParseJson(output);
  if (!isRecord(reply)) throw new SlipwayError("the exec plugin did not print JSON");
  if (apiVersion && reply.apiVersion && reply.apiVersion !== apiVersion)
    throw new SlipwayError(`the exec plugin did not answer in ${apiVersion}, which the kubeconfig asks for`);
  const field = (name: string): string => String(valueAt(reply, ["status", name]) ?? "");
  const [token, cert, key] = [field("token"), field("clientCertificateData"), field("clientKeyData")];
  if (!token && !(cert && key))
    throw new SlipwayError("the exec plugin gave neither a token nor a certificate and key");
  return {
    user: {
      ...(token && { token }),
      ...(cert && key && { "client-certificate-data": btoa(cert), "client-key-data": btoa(key) }),
    },
    expiresAt: Date.parse(field("expirationTimestamp")) || Infinity,
  };
}

async function clusterInfo(cluster: JsonObject): Promise<JsonObject> {
  const file = cluster["certificate-authority"];
  const extension = listOf(cluster.extensions)
    .filter(isRecord)
    .find(({ name }) => name === "client.authentication.k8s.io/exec");
  const copied = ["server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url", "disable-compression"];
  return {
    ...Object.fromEntries(copied.map((name) => [name, cluster[name]])),
    "certificate-authority-data": file
      ? Buffer.from(await readText(String(file))).toString("base64")
      : cluster["certificate-authority-data"],
    config: extension?.extension,
  };
}

function listOf(value: unknown): unknown[] {
  return Array.isArray(value) ? value : [];
}
