import type { WebhookConfiguration } from "../../api/admission.js";
import { type Secret, Secrets, secretData, secretValue } from "../../api/core.js";
import type { KubeClient } from "../../kube/client.js";
import { isAlreadyExists } from "../../kube/errors.js";
import type { Kind } from "../../kube/kind.js";
import type { KubeObject, ObjectRef, Stored, StringMap } from "../../kube/objects.js";
import type { KeyPair } from "../../support/certificates.js";
import { type View, view } from "../cache/view.js";
import { defineLoop } from "../controller/define.js";
import { type Result, requeueAt } from "../controller/result.js";
import type { Controller } from "../controller/types.js";
import { standard } from "../standard-metrics.js";
import { type Issued, issue, planRotation, validity } from "./rotation.js";

export interface KeeperOptions {
  readonly secret: ObjectRef;
  readonly hosts: readonly string[];
  readonly lifetimeMs: number;
  /** The webhook configurations that must trust the certificate. */
  readonly configurations: ReadonlyArray<{ kind: Kind<WebhookConfiguration>; name: string }>;
  /** Called with the certificate to serve, once the API server has been given its CA. */
  readonly serve: (pair: KeyPair) => void;
}

/**
 * Issues and rotates the webhook certificate, and keeps its CA in the webhook configurations.
 * Every replica runs it, so that webhooks never wait for a leader. Versioned writes settle their races.
 */
export function certificateKeeper({
  secret: ref,
  hosts,
  lifetimeMs,
  configurations,
  serve,
}: KeeperOptions): Controller {
  const secrets = named(Secrets, ref);
  const configurationViews = configurations.map(({ kind, name }) => named(kind, { name }));
  let served: string | undefined;

  return defineLoop({
    name: "webhook-certificate",
    everyReplica: true,
    watches: [secrets, ...configurationViews],
    async run({ cache, client, log, metrics }): Promise<Result> {
      const secret = cache.get(secrets, ref);
      const current = readIssued(secret, "");
      const next = readIssued(secret, "next-");
      // The previous CA stays trusted for replicas that have not yet switched.
      const authorities = [secretValue(secret, "previous-ca.crt"), current?.ca, next?.ca];
      const bundle = Buffer.from(authorities.join("")).toString("base64");
      const distrusting = configurationViews
        .flatMap((source) => cache.list(source).map((configuration) => ({ source, configuration })))
        .filter(({ configuration }) =>
          configuration.webhooks?.some(({ clientConfig }) => clientConfig.caBundle !== bundle),
        );

      const plan = planRotation({ current, next, nextIsTrusted: distrusting.length === 0 }, hosts, Date.now());
      const period = validity(current, hosts, Date.now());
      if (current && period) {
        for (const { source, configuration } of distrusting) await injectBundle(client, source, configuration, bundle);
        if (served !== current.cert) serve(current);
        served = current.cert;
        metrics.gauge(standard.certificateExpiry).set(period.to / 1000);
      }
      if (plan.step === "wait") return requeueAt(plan.until);

      const fresh = plan.step === "promote" ? next : await issue(hosts, lifetimeMs);
      const data =
        plan.step === "stage"
          ? { ...secret?.data, ...encodeIssued(fresh, "next-") }
          : { ...encodeIssued(fresh, ""), ...(current && secretData({ "previous-ca.crt": current.ca })) };
      await save(client, ref, secret, data);
      log.info({ step: plan.step }, "webhook certificate updated");
      return undefined;
    },
  });
}

// RBAC limited to one name allows a list or watch only with that name as its field selector.
function named<T extends KubeObject>(kind: Kind<T>, { name, namespace }: ObjectRef): View<T> {
  return view(kind, { namespace, fields: [{ path: "metadata.name", is: name }] });
}

function readIssued(secret: Secret | undefined, prefix: string): Issued | undefined {
  const [cert, key, ca] = ["tls.crt", "tls.key", "ca.crt"].map((name) => secretValue(secret, prefix + name));
  return cert && key && ca ? { cert, key, ca } : undefined;
}

function encodeIssued(issued: Issued | undefined, prefix: string): StringMap {
  if (!issued) return {};
  return secretData({
    [`${prefix}tls.crt`]: issued.cert,
    [`${prefix}tls.key`]: issued.key,
    [`${prefix}ca.crt`]: issued.ca,
  });
}

async function save(client: KubeClient, ref: ObjectRef, existing: Secret | undefined, data: StringMap): Promise<void> {
  try {
    if (existing) await client.replace(Secrets, { ...existing, data });
    else await client.create(Secrets, { metadata: ref, type: "kubernetes.io/tls", data });
  } catch (error) {
    // Another replica was first. The watch brings its certificate.
    if (!isAlreadyExists(error)) throw error;
  }
}

async function injectBundle(
  client: KubeClient,
  kind: Kind<WebhookConfiguration>,
  configuration: Stored<WebhookConfiguration>,
  caBundle: string,
): Promise<void> {
  const webhooks = configuration.webhooks?.map((entry) => ({
    ...entry,
    clientConfig: { ...entry.clientConfig, caBundle },
  }));
  await client.patch(kind, configuration, {
    metadata: { resourceVersion: configuration.metadata.resourceVersion },
    webhooks,
  });
}
