// What a kubelet gives a container: its variables and its volumes, here in a directory of the host.
import { execFile } from "node:child_process";
import { mkdir, realpath, writeFile } from "node:fs/promises";
import { delimiter, dirname, join } from "node:path";
import { promisify } from "node:util";
import { ConfigMaps, Secrets, secretValue } from "../../../api/core.js";
import type { Container, PodSpec } from "../../../api/pod.js";
import type { KubeClient } from "../../../kube/client.js";
import type { StringMap } from "../../../kube/objects.js";
import { SlipwayError } from "../../../support/errors.js";
import { LOOPBACK } from "../../ports.js";

export interface HostedPod {
  readonly client: KubeClient;
  readonly namespace: string | undefined;
  readonly spec: PodSpec;
  readonly directory: string;
}

export interface Prepared {
  readonly env: StringMap;
  /** Turns the container's mount paths in a text into the host's. */
  relocate(text: string): string;
}

/** As on a kubelet, it fails while a Secret or ConfigMap that is not optional is missing. */
export async function prepareContainer(pod: HostedPod, container: Container | undefined): Promise<Prepared> {
  const { client, namespace, spec, directory } = pod;
  const moves: Array<[from: string, to: string]> = [];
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
  for (const { name, value, valueFrom } of container?.env ?? []) {
    const reference = valueFrom?.secretKeyRef ?? valueFrom?.configMapKeyRef;
    const source = { name: reference?.name ?? "", namespace };
    const literal = valueFrom?.fieldRef?.fieldPath === "status.podIP" ? LOOPBACK : value && relocate(value);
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

export async function runContainer(ray: string, pod: HostedPod, container: Container): Promise<void> {
  const { env, relocate } = await prepareContainer(pod, container);
  await runToEnd({ ray, pod, env }, [...(container.command ?? []), ...(container.args ?? [])].map(relocate));
}

/** Runs a command to its end, with the programs beside `ray` standing in for the image's. */
export async function runToEnd(
  { ray, pod, env }: { ray: string; pod: HostedPod; env: StringMap },
  [command = "", ...args]: readonly string[],
): Promise<void> {
  const PATH = [dirname(await realpath(ray)), process.env.PATH].join(delimiter);
  const { directory, client } = pod;
  await promisify(execFile)(command, args, {
    cwd: directory,
    env: { ...env, PATH, HOME: directory },
    signal: client.signal,
  });
}
