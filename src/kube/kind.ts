import { InvalidInputError } from "../support/errors.js";
import type { KubeObject, Manifest, ObjectRef } from "./objects.js";

/** Where a kind of object is served. `T` is its shape, and exists only for the type checker. */
export interface Kind<T extends KubeObject = KubeObject> {
  readonly apiVersion: string;
  readonly group: string;
  readonly version: string;
  readonly kind: string;
  readonly plural: string;
  readonly namespaced: boolean;
  readonly shape?: T;
}

export function defineKind<T extends KubeObject>(
  apiVersion: string,
  kind: string,
  plural: string,
  scope: "Namespaced" | "Cluster" = "Namespaced",
): Kind<T> {
  const slash = apiVersion.indexOf("/");
  const group = slash < 0 ? "" : apiVersion.slice(0, slash);
  return { apiVersion, group, version: apiVersion.slice(slash + 1), kind, plural, namespaced: scope === "Namespaced" };
}

/** `rayclusters.ray.io`: the name that kubectl and a CRD use. */
export function resourceName({ plural, group }: Kind): string {
  return group ? `${plural}.${group}` : plural;
}

export function sameKind(a: Kind, b: Kind): boolean {
  return a.plural === b.plural && a.apiVersion === b.apiVersion;
}

/** The object with its `apiVersion` and `kind`, ready to print or send. */
export function manifest<T extends KubeObject>({ apiVersion, kind }: Kind<T>, object: NoInfer<T>): T & Manifest {
  return Object.assign({ apiVersion, kind }, object, { apiVersion, kind });
}

export function groupVersionPath(apiVersion: string): string {
  return `${apiVersion.includes("/") ? "/apis" : "/api"}/${apiVersion.split("/").map(segment).join("/")}`;
}

/** Without a namespace, the path covers all of them. */
export function collectionPath(kind: Kind, namespace?: string): string {
  const scope = kind.namespaced && namespace !== undefined ? `/namespaces/${segment(namespace)}` : "";
  return `${groupVersionPath(kind.apiVersion)}${scope}/${kind.plural}`;
}

export function objectPath(kind: Kind, { name, namespace }: ObjectRef, subresource?: string): string {
  if (kind.namespaced && !namespace) throw new InvalidInputError(`${kind.kind} "${name}" needs a namespace`);
  return `${collectionPath(kind, namespace)}/${segment(name)}${subresource ? `/${subresource}` : ""}`;
}

// An empty name would turn a request for one object into one for the whole collection.
function segment(name: string): string {
  if (!name || name === "." || name === ".." || /[/%]/.test(name) || /\p{Surrogate}/u.test(name)) {
    throw new InvalidInputError(`${JSON.stringify(name)} is not a valid name`);
  }
  return encodeURIComponent(name);
}
