// Requests are read from rendered Secrets, never from the cluster's: else any tenant could register an OAuthClient.
import { randomBytes } from "node:crypto";
import { Secrets, secretData, secretValue } from "../../api/core.js";
import { OAuthClients } from "../../api/openshift-login.js";
import { admittedHosts, Routes } from "../../api/route.js";
import { manifest } from "../../kube/kind.js";
import { keyOf, type Manifest, type ObjectRef } from "../../kube/objects.js";
import { Failure, Waiting } from "../outcomes.js";
import { randomAlphanumerics } from "../random.js";
import { isSecret } from "../render/objects.js";
import { idAt, type ObjectId, type Reader } from "./cluster.js";
import type { Wanted } from "./ownership.js";

const PREFIX = "secret-generator.opendatahub.io/";
const MAX_COMPLEXITY = 4096;

export interface SecretRequest {
  readonly source: ObjectRef;
  readonly target: ObjectRef;
  readonly key: string;
  readonly type: "random" | "oauth";
  readonly complexity: number;
  /** The Route to which an OAuthClient with the value redirects. */
  readonly route: string | undefined;
}

export function secretRequests(objects: readonly Manifest[], home: string): SecretRequest[] {
  return objects.filter(isSecret).flatMap(({ metadata: { name, namespace = home, annotations = {} } }) => {
    const { [`${PREFIX}name`]: key, [`${PREFIX}type`]: type, [`${PREFIX}complexity`]: size = "16" } = annotations;
    if (!key) return [];
    const wrong = (problem: string): Error => new Failure("RenderFailed", `Secret ${name}: ${PREFIX}${problem}`);
    if (type !== "random" && type !== "oauth") throw wrong("type must be random or oauth");
    const complexity = Number(size);
    if (!Number.isInteger(complexity) || complexity < 1 || complexity > MAX_COMPLEXITY) {
      throw wrong(`complexity must be from 1 to ${MAX_COMPLEXITY}`);
    }
    const [source, target] = [
      { name, namespace },
      { name: `${name}-generated`, namespace },
    ];
    return [{ source, target, key, type, complexity, route: annotations[`${PREFIX}oauth-client-route`] }];
  });
}

export function generatedIds({ source, target, route }: SecretRequest): ObjectId[] {
  return [idAt(Secrets, target), ...(route ? [idAt(OAuthClients, { name: source.name })] : [])];
}

/** The generated Secret, with the value that it has or else a new one. */
export async function generatedSecret(
  reader: Reader,
  { source, target, key, type, complexity }: SecretRequest,
): Promise<Wanted & { value: string }> {
  const base64 = (bytes: Buffer | string): string => Buffer.from(bytes).toString("base64");
  const value =
    secretValue(await reader.find(Secrets, target), key) ??
    (type === "random" ? randomAlphanumerics(complexity) : base64(base64(randomBytes(complexity))));
  const uid = (await reader.find(Secrets, source))?.metadata.uid;
  const ownerReferences = uid ? [{ apiVersion: "v1", kind: "Secret", name: source.name, uid }] : undefined;
  const object = manifest(Secrets, { metadata: { ...target, ownerReferences }, data: secretData({ [key]: value }) });
  return { object, ifFound: "compare", value };
}

export async function generatedClient(
  reader: Reader,
  { source, route: name }: SecretRequest,
  secret: string,
): Promise<Wanted | undefined> {
  if (!name) return undefined;
  const ref = { name, namespace: source.namespace };
  const route = await reader.find(Routes, ref);
  const host = route && (route.spec.host || admittedHosts(route)[0]);
  if (!host) throw new Waiting("WaitingForObject", `waiting for the host of Route ${keyOf(ref)}`);
  const client = { secret, redirectURIs: [`https://${host}`], grantMethod: "auto" as const };
  return { object: manifest(OAuthClients, { metadata: { name: source.name }, ...client }), ifFound: "compare" };
}
