import { defineKind } from "../kube/kind.js";
import type { KubeObject } from "../kube/objects.js";
import type { LabelSelector } from "../kube/selector.js";

export type Operation = "CREATE" | "UPDATE" | "DELETE";

export interface WebhookEntry {
  name: string;
  admissionReviewVersions: string[];
  sideEffects: "None";
  failurePolicy: "Fail" | "Ignore";
  timeoutSeconds: number;
  clientConfig: { url?: string; service?: { name: string; namespace: string; path: string }; caBundle?: string };
  rules: Array<{ apiGroups: string[]; apiVersions: string[]; resources: string[]; operations: Operation[] }>;
  /** Only for a mutating webhook. */
  reinvocationPolicy?: "Never" | "IfNeeded";
  matchPolicy?: "Exact" | "Equivalent";
  matchConditions?: Array<{ name: string; expression: string }>;
  namespaceSelector?: LabelSelector;
  objectSelector?: LabelSelector;
}

export interface WebhookConfiguration extends KubeObject {
  webhooks?: WebhookEntry[];
}

export const ValidatingWebhookConfigurations = defineKind<WebhookConfiguration>(
  "admissionregistration.k8s.io/v1",
  "ValidatingWebhookConfiguration",
  "validatingwebhookconfigurations",
  "Cluster",
);

export const MutatingWebhookConfigurations = defineKind<WebhookConfiguration>(
  "admissionregistration.k8s.io/v1",
  "MutatingWebhookConfiguration",
  "mutatingwebhookconfigurations",
  "Cluster",
);

/** The name of a part's validating configuration, and of its mutating one. */
export function webhookConfigurationName(part: string): string {
  return `slipway-${part}`;
}
