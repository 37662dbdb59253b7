import { OAuthClients } from "../../api/openshift-login.js";
import type { Manifest } from "../../kube/objects.js";
import { isRecord } from "../../support/json.js";
import { isSecret } from "../render/objects.js";

const HIDDEN = "(hidden)";

/** The top-level fields of an object that hold secrets. */
export function secretFields(object: Pick<Manifest, "apiVersion" | "kind">): string[] {
  if (isSecret(object)) return ["data", "stringData"];
  return object.kind === OAuthClients.kind ? ["secret", "additionalSecrets"] : [];
}

/** Replaces the values of a secret field, and keeps its keys. */
export function hide(value: unknown): unknown {
  if (value === undefined) return undefined;
  return isRecord(value) ? Object.fromEntries(Object.keys(value).map((key) => [key, HIDDEN])) : HIDDEN;
}

export function withSecretsHidden(object: Manifest): Manifest {
  const secret = secretFields(object);
  const fields = Object.entries(object).map(([key, value]) => [key, secret.includes(key) ? hide(value) : value]);
  return Object.fromEntries(fields);
}
