import type { WebhookEntry } from "../../api/admission.js";
import { manifest } from "../../kube/kind.js";
import type { Manifest } from "../../kube/objects.js";
import type { Webhook } from "../../runtime/webhook/define.js";
import { WEBHOOK_TIMEOUT_SECONDS } from "../../runtime/webhook/server.js";
import type { Instance, WebhookGroup } from "../instance.js";

/** It carries no CA: the operator adds the one that it issues. Without `url`, it calls the instance's Service. */
export function webhookConfiguration(
  instance: Instance,
  { kind, name, webhooks }: WebhookGroup,
  url?: string,
): Manifest {
  return manifest(kind, { metadata: { name }, webhooks: webhooks.map((webhook) => entryFor(instance, webhook, url)) });
}

function entryFor({ name, namespace }: Instance, webhook: Webhook, url: string | undefined): WebhookEntry {
  const { kind, path, versions = [kind.version], operations, objectSelector, matchConditions } = webhook;
  const elsewhere = {
    matchExpressions: [{ key: "kubernetes.io/metadata.name", operator: "NotIn", values: [namespace] }],
  };
  return {
    name: webhook.name,
    admissionReviewVersions: ["v1"],
    sideEffects: "None",
    failurePolicy: webhook.failurePolicy ?? "Fail",
    timeoutSeconds: WEBHOOK_TIMEOUT_SECONDS,
    clientConfig: url ? { url: url.replace(/\/$/, "") + path } : { service: { name, namespace, path } },
    rules: [
      { apiGroups: [kind.group], apiVersions: [...versions], resources: [kind.plural], operations: [...operations] },
    ],
    namespaceSelector: webhook.coversOwnNamespace ? undefined : elsewhere,
    objectSelector,
    matchConditions,
    reinvocationPolicy: webhook.reinvocationPolicy,
  };
}
