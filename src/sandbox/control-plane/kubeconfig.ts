import type { KeyPair } from "../../support/certificates.js";
import { toYaml } from "../../support/documents.js";
import type { JsonObject } from "../../support/json.js";

export interface KubeconfigContent {
  readonly server: string;
  readonly ca: string;
  readonly credentials: KeyPair | { readonly token: string };
  readonly namespace?: string | undefined;
  /** Extensions of the cluster entry, by name. */
  readonly extensions: Readonly<JsonObject>;
}

export function renderKubeconfig({ server, ca, credentials, namespace, extensions }: KubeconfigContent): string {
  const name = "slipway-sandbox";
  const user =
    "token" in credentials
      ? credentials
      : { "client-certificate-data": btoa(credentials.cert), "client-key-data": btoa(credentials.key) };
  const listed = Object.entries(extensions).map(([name, extension]) => ({ name, extension }));
  return toYaml({
    apiVersion: "v1",
    kind: "Config",
    "current-context": name,
    clusters: [{ name, cluster: { server, "certificate-authority-data": btoa(ca), extensions: listed } }],
    users: [{ name, user }],
    contexts: [{ name, context: { cluster: name, user: name, namespace } }],
  });
}
