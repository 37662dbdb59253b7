import { type Secret, secretData, secretValue } from "../api/core.js";
import { tryParseJson, valueAt } from "../support/json.js";
import { REGISTRY } from "./model.js";

const FIELD = ".dockerconfigjson";

export function pullSecretContent(key: string): Pick<Secret, "type" | "data"> {
  const config = { auths: { [REGISTRY]: { username: "$oauthtoken", password: key } } };
  return { type: "kubernetes.io/dockerconfigjson", data: secretData({ [FIELD]: JSON.stringify(config) }) };
}

export function keyInPullSecret(secret: Secret | undefined): string | undefined {
  const key = valueAt(tryParseJson(secretValue(secret, FIELD) ?? ""), ["auths", REGISTRY, "password"]);
  return typeof key === "string" ? key : undefined;
}
