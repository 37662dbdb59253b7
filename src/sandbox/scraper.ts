import { Secrets, ServiceAccounts, secretValue } from "../api/core.js";
import { ClusterRoleBindings } from "../api/rbac.js";
import type { KubeClient } from "../kube/client.js";
import { objectPath } from "../kube/kind.js";
import { METRICS_READER } from "../operator/install/rbac.js";
import type { Instance } from "../operator/instance.js";
import { call } from "./http.js";

export type Scraper = (url: string) => Promise<string>;

/** Reads an instance's metrics as Prometheus would: with a token that holds the shipped role, and its CA. */
export async function scraperOf(admin: KubeClient, { namespace, certificateSecret }: Instance): Promise<Scraper> {
  const account = { name: "sandbox-scraper", namespace };
  await admin.apply(ServiceAccounts, { metadata: account });
  await admin.apply(ClusterRoleBindings, {
    metadata: { name: account.name },
    roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "ClusterRole", name: METRICS_READER },
    subjects: [{ kind: "ServiceAccount", ...account }],
  });
  const { status } = await admin.request<{ status: { token: string } }>({
    method: "POST",
    path: objectPath(ServiceAccounts, account, "token"),
    body: { spec: { expirationSeconds: 7 * 86_400 } },
  });
  const headers = { authorization: `Bearer ${status.token}` };
  let ca = "";
  return async (url) => {
    // The CA is read again only after a failure, so that a scrape works while the API server is away.
    const { body } = await call(url, { headers, ca }).catch(async () => {
      const secret = await admin.get(Secrets, { name: certificateSecret, namespace });
      ca = ["ca.crt", "previous-ca.crt"].map((key) => secretValue(secret, key) ?? "").join("");
      return call(url, { headers, ca });
    });
    return body;
  };
}
