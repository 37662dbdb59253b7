// Renews a cluster's CA. The key and the name stay, so pods with the old certificate and the new still trust each other.
import { X509Certificate } from "node:crypto";
import { Secrets, secretData, secretValue } from "../../api/core.js";
import { RayClusters } from "../../api/ray.js";
import { controllerOf } from "../../kube/objects.js";
import { type Controller, defineController, type Result, requeueAt, TerminalError } from "../../runtime/index.js";
import { renewAuthority } from "../../support/certificates.js";
import { ChildSecrets } from "./views.js";

/** The CA should outlast any pod, because Ray reads its certificates only when it starts. */
export const CA_LIFETIME_MS = 3650 * 86_400_000;

/** The time at which two thirds of the certificate's life have passed. */
function renewalTime({ validFrom, validTo }: Pick<X509Certificate, "validFrom" | "validTo">): number {
  return (Date.parse(validFrom) + 2 * Date.parse(validTo)) / 3;
}

export function authorityController(): Controller {
  return defineController(ChildSecrets, {
    name: "ray-authority",
    reads: [RayClusters],
    async reconcile(child, { cache, client, events, now }): Promise<Result> {
      const owner = controllerOf(child);
      const secret = owner?.kind === RayClusters.kind ? await client.find(Secrets, child) : undefined;
      const [cert, key] = [secretValue(secret, "ca.crt"), secretValue(secret, "ca.key")];
      if (!owner || !secret || !cert || !key) return;
      const current = parse(cert);
      if (now() < renewalTime(current)) return requeueAt(renewalTime(current));

      const data = secretData({ "ca.crt": await renewAuthority({ cert, key }, CA_LIFETIME_MS) });
      await client.patch(Secrets, secret, { metadata: { resourceVersion: secret.metadata.resourceVersion }, data });
      const cluster = cache.get(RayClusters, { name: owner.name, namespace: child.metadata.namespace });
      events.normal(
        cluster ?? secret,
        "AuthorityRenewed",
        `Its CA is renewed. Pods that run now must be replaced before ${new Date(current.validTo).toISOString()}.`,
      );
    },
  });
}

function parse(cert: string): X509Certificate {
  try {
    return new X509Certificate(cert);
  } catch (cause) {
    throw new TerminalError("ca.crt is not a certificate", { cause });
  }
}
