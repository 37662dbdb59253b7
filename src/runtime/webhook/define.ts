import type { Operation, WebhookEntry } from "../../api/admission.js";
import type { UserInfo } from "../../api/rbac.js";
import type { KubeClient } from "../../kube/client.js";
import type { Kind } from "../../kube/kind.js";
import type { KubeObject } from "../../kube/objects.js";
import type { Logger } from "../log.js";

/** A create or update that waits for our word. */
export interface AdmissionRequest<T extends KubeObject> {
  readonly operation: Operation;
  /** Empty for a cluster-scoped object. */
  readonly namespace: string;
  readonly userInfo: UserInfo;
  /** In a mutating webhook this has not been checked against its schema yet. */
  readonly object: T;
  readonly oldObject: T | undefined;
  readonly dryRun: boolean;
}

export type Verdict<T extends KubeObject = never> =
  | { readonly allowed: true; readonly changedTo?: T; readonly warnings?: readonly string[] }
  | { readonly allowed: false; readonly message: string };

export function admit(warnings?: readonly string[]): Verdict {
  return { allowed: true, warnings };
}

/** For a mutating webhook: admit a changed copy of the object. */
export function admitAs<T extends KubeObject>(changedTo: T, warnings?: readonly string[]): Verdict<T> {
  return { allowed: true, changedTo, warnings };
}

export function deny(message: string): Verdict {
  return { allowed: false, message };
}

/** Webhooks answer on standbys too, where no caches run, so they read live. */
export interface WebhookContext {
  readonly client: KubeClient;
  readonly log: Logger;
}

export interface WebhookOptions<T extends KubeObject>
  extends Pick<WebhookEntry, "objectSelector" | "matchConditions" | "reinvocationPolicy"> {
  readonly type: "validating" | "mutating";
  /** Three or more DNS labels, such as `appwrappers.queue.slipway.dev`. Users see it in a refusal. */
  readonly name: string;
  readonly path: string;
  readonly operations: readonly Exclude<Operation, "DELETE">[];
  /** Default: the kind's version alone. */
  readonly versions?: readonly string[];
  /** Default `Fail`: while no replica answers, matching writes are refused. So match narrowly. */
  readonly failurePolicy?: WebhookEntry["failurePolicy"];
  /** The operator's own namespace is exempt unless this is set. An access check must set it. */
  readonly coversOwnNamespace?: boolean;
  /** An InvalidInputError is a refusal. Any other throw counts as no answer. */
  review(request: AdmissionRequest<T>, context: WebhookContext): Promise<Verdict<T>>;
}

export interface Webhook extends WebhookOptions<KubeObject> {
  readonly kind: Kind;
}

export function defineWebhook<T extends KubeObject>(kind: Kind<T>, options: WebhookOptions<NoInfer<T>>): Webhook {
  return { ...options, kind };
}
