// What a kubelet gives a container: its variables and its volumes, here in a directory of the host.
import { mkdir, realpath, writeFile } from "node:fs/promises";
import { delimiter, dirname, join } from "node:path";
import { ConfigMaps, Secrets, secretValue } from "../../../api/core.js";
import type { Container, PodSpec } from "../../../api/pod.js";
import type { KubeClient } from "../../../kube/client.js";
import type { ObjectRef, StringMap } from "../../../kube/objects.js";
import { unlessAborted } from "../../../support/async.js";
import { SlipwayError } from "../../../support/errors.js";
import { logFileOf } from "../../control-plane/server.js";
import { LOOPBACK } from "../../ports.js";
import { Child } from "../../process.js";

export interface HostedPod {
  readonly client: KubeClient;
  readonly namespace: string | undefined;
  readonly spec: PodSpec;
  readonly annotations?: StringMap | undefined;
  readonly directory: string;
  readonly logFile: string;
  /** The loopback address to use for each of these addresses in the cluster. */
  readonly addresses?: StringMap;
}

export function podLogFile(sandboxDirectory: string, { namespace, name }: ObjectRef): string {
  return logFileOf(sandboxDirectory, `ray.${namespace}.${name}`);
}

export interface Prepared {
  readonly env: StringMap;
  /** Turns the container's mount paths and addresses in a text into the host's. */
  relocate(text: string): string;
}

/** As on a kubelet, it fails while a Secret or ConfigMap that is not optional is missing. */
export async function prepareContainer(pod: HostedPod, container: Container | undefined): Promise<Prepared> {
  const { client, namespace, spec, directory } = pod;
  const moves: Array<[from: string, to: string]> = Object.entries(pod.addresses ?? {});
  for (const { name, mountPath } of container?.volumeMounts ?? []) {
    const { secret, emptyDir } = spec.volumes?.find((volume) => volume.name === name) ?? {};
    if (!secret && !emptyDir) continue;
    const path = join(directory, "volumes", name);
    await mkdir(path, { recursive: true });
    const source = secret && { name: secret.secretName, namespace };
    const stored = source && (await (secret.optional ? client.find(Secrets, source) : client.get(Secrets, source)));
    for (const [key, value] of Object.entries(stored?.data ?? {})) await writeFile(join(path, key), value, "base64");
    moves.push([mountPath, path]);
  }
  const relocate = (text: string): string => moves.reduce((moved, [from, to]) => moved.replaceAll(from, to), text);

  const env: StringMap = {};
  for (const { secretRef } of container?.envFrom ?? []) {
    const secret = secretRef && (await client.get(Secrets, { name: secretRef.name, namespace }));
    for (const key of Object.keys(secret?.data ?? {})) env[key] = secretValue(secret, key) ?? "";
  }
  for (const { name, value, valueFrom } of container?.env ?? []) {
    const reference = valueFrom?.secretKeyRef ?? valueFrom?.configMapKeyRef;
    const source = { name: reference?.name ?? "", namespace };
    const literal = valueFrom?.fieldRef
      ? fieldOf(pod, valueFrom.fieldRef.fieldPath)
      : value && relocate(expand(value, env));
    const found = !reference
      ? literal
      : valueFrom?.secretKeyRef
        ? secretValue(await client.find(Secrets, source), reference.key)
        : (await client.find(ConfigMaps, source))?.data?.[reference.key];
    if (found !== undefined) env[name] = found;
    else if (reference && !reference.optional) throw new SlipwayError(`${source.name} has no key ${reference.key}`);
  }
  return { env, relocate };
}

function fieldOf({ annotations }: HostedPod, path: string): string | undefined {
  return path === "status.podIP" ? LOOPBACK : annotations?.[/^metadata\.annotations\['(.*)'\]$/.exec(path)?.[1] ?? ""];
}

export class ContainerExit extends SlipwayError {
  readonly exitCode: number;

  constructor({ message, hint }: SlipwayError, exitCode: number) {
    super(message, { hint });
    this.exitCode = exitCode;
  }
}

/** Runs a container's command to its end, with the programs beside `ray` standing in for the image's. */
export async function runContainer(ray: string | undefined, pod: HostedPod, container: Container): Promise<void> {
  const { env, relocate } = await prepareContainer(pod, container);
  const words = [...(container.command ?? []), ...(container.args ?? [])];
  const [command = "", ...args] = words.map((word) => relocate(expand(word, env)));
  const { directory, logFile, client } = pod;
  const PATH = [...(ray ? [dirname(await realpath(ray))] : []), process.env.PATH].join(delimiter);
  const whole = { ...env, PATH, HOME: directory, RAY_USAGE_STATS_ENABLED: "0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER: "0" };
  const child = new Child({
    name: container.name,
    command,
    args,
    cwd: container.workingDir ? relocate(container.workingDir) : directory,
    logFile,
    env: whole,
  });
  const { code } = await unlessAborted(child.exited, client.signal).finally(() => child.kill());
  if (code !== 0) throw new ContainerExit(child.failure(), code ?? 128);
}

/** A kubelet turns `$(NAME)` into that variable's value, and `$$` into `$`. */
function expand(text: string, env: StringMap): string {
  return text.replace(/\$\$|\$\(([^)]*)\)/g, (whole, name?: string) =>
    name === undefined ? "$" : (env[name] ?? whole),
  );
}
