import type { KubeClient } from "./client.js";
import { isNotFound, MissingApiError } from "./errors.js";
import { defineKind, groupVersionPath, type Kind, resourceName } from "./kind.js";

// Any logged-in user may read discovery. A failure here is an error, never "not served".

interface ResourceList {
  readonly resources?: ReadonlyArray<{ name: string; kind: string; namespaced: boolean; verbs?: string[] }>;
}

/** The kinds served under one group and version; none if that is absent. With `verb`, those that offer it. */
export async function servedKinds(client: KubeClient, apiVersion: string, verb?: string): Promise<Kind[]> {
  const list = await client
    .request<ResourceList>({ method: "GET", path: groupVersionPath(apiVersion) })
    .catch((error: unknown): ResourceList => {
      if (isNotFound(error)) return {};
      throw error;
    });
  return (list.resources ?? [])
    .filter(({ name, verbs }) => !name.includes("/") && (!verb || verbs?.includes(verb)))
    .map(({ name, kind, namespaced }) => defineKind(apiVersion, kind, name, namespaced ? "Namespaced" : "Cluster"));
}

/** Every kind that can be listed, in its group's preferred version or else in the first that has it. */
export async function listableKinds(client: KubeClient): Promise<Kind[]> {
  type Groups = { groups: Array<{ versions: Array<{ groupVersion: string }> }> };
  const { groups } = await client.request<Groups>({ method: "GET", path: "/apis" });
  const versions = ["v1", ...groups.flatMap((group) => group.versions.map(({ groupVersion }) => groupVersion))];
  const kinds = (await Promise.all(versions.map((version) => servedKinds(client, version, "list")))).flat();
  return [...new Map(kinds.toReversed().map((kind) => [resourceName(kind), kind])).values()].reverse();
}

export async function serves(client: KubeClient, kind: Kind): Promise<boolean> {
  return (await servedKinds(client, kind.apiVersion)).some(({ plural }) => plural === kind.plural);
}

/** The first of `candidates` that the cluster serves: list the versions of a kind, best first. */
export async function firstServed<K extends Kind>(
  client: KubeClient,
  candidates: readonly K[],
): Promise<K | undefined> {
  const served = await Promise.all(candidates.map((kind) => serves(client, kind)));
  return candidates.find((_, index) => served[index]);
}

export async function requireKind(client: KubeClient, kind: Kind): Promise<void> {
  if (!(await serves(client, kind))) throw new MissingApiError(`${resourceName(kind)} ${kind.version}`);
}

/** Finds where the kind of an arbitrary manifest is served. */
export async function resolveKind(client: KubeClient, type: { apiVersion: string; kind: string }): Promise<Kind> {
  const found = (await servedKinds(client, type.apiVersion)).find(({ kind }) => kind === type.kind);
  if (!found) throw new MissingApiError(`${type.kind} in ${type.apiVersion}`);
  return found;
}
