import {
  MutatingWebhookConfigurations,
  ValidatingWebhookConfigurations,
  type WebhookConfiguration,
  webhookConfigurationName,
} from "../api/admission.js";
import type { Kind } from "../kube/kind.js";
import type { Part, PartEnvironment } from "../runtime/part.js";
import type { Webhook } from "../runtime/webhook/define.js";
import { groupBy } from "../support/collections.js";
import { environmentOf, type Settings } from "./settings.js";

export const DEFAULT_NAMESPACE = "slipway-system";

export interface WebhookGroup {
  readonly kind: Kind<WebhookConfiguration>;
  readonly name: string;
  readonly webhooks: readonly Webhook[];
}

/** One operator process and its replicas. Its ServiceAccount, Lease and Service all take its name. */
export interface Instance {
  readonly name: string;
  readonly namespace: string;
  readonly certificateSecret: string;
  readonly parts: ReadonlyArray<{ part: Part; environment: PartEnvironment<unknown> }>;
  readonly webhookGroups: readonly WebhookGroup[];
}

/** The instance that runs these parts together. */
export function instanceOf(parts: readonly Part[], namespace: string, current: () => Settings): Instance {
  const [only] = parts;
  const name = parts.length === 1 && only?.isolated ? `slipway-${only.name}` : "slipway";
  const bound = parts.map((part) => ({ part, environment: environmentOf(part, namespace, current) }));
  const webhookGroups = bound.flatMap(({ part, environment }) =>
    [...groupBy(part.webhooks?.(environment) ?? [], ({ type }) => type)].map(([type, webhooks]) => ({
      kind: type === "mutating" ? MutatingWebhookConfigurations : ValidatingWebhookConfigurations,
      name: webhookConfigurationName(part.name),
      webhooks,
    })),
  );
  return { name, namespace, certificateSecret: `${name}-webhook-tls`, parts: bound, webhookGroups };
}

/** The instances of an install: one for each isolated part, and one for the rest. */
export function instancesOf(settings: Settings): Instance[] {
  const groups = groupBy(settings.parts, (part) => (part.isolated ? part.name : ""));
  return [...groups.values()].map((parts) =>
    instanceOf(parts, settings.core.namespace ?? DEFAULT_NAMESPACE, () => settings),
  );
}
