import type { Condition } from "../kube/conditions.js";
import { defineKind } from "../kube/kind.js";
import type { KubeObject, ObjectRef } from "../kube/objects.js";
import type { ObjectReference } from "./core.js";

export interface AccountStatus {
  conditions?: Condition[];
  nimConfig?: ObjectReference;
  runtimeTemplate?: ObjectReference;
  nimPullSecret?: ObjectReference;
  lastSuccessfulValidation?: string;
  lastSuccessfulConfigRefresh?: string;
  lastAccountCheck?: string;
}

export interface Account extends KubeObject {
  spec?: {
    apiKeySecret: ObjectReference;
    modelListConfig?: ObjectReference;
    validationRefreshRate?: string;
    nimConfigRefreshRate?: string;
  };
  status?: AccountStatus;
}

export const Accounts = defineKind<Account>("nim.opendatahub.io/v1", "Account", "accounts");

/** Each condition of an Account with its reason for each status, in the order of the steps. */
export const ACCOUNT_CONDITIONS = {
  AccountStatus: { True: "AccountSuccessful", False: "AccountNotSuccessful", Unknown: "AccountNotReconciled" },
  APIKeyValidation: { True: "ApiKeyValidated", False: "ApiKeyNotValidated", Unknown: "ApiKeyNotReconciled" },
  ConfigMapUpdate: { True: "ConfigMapUpdated", False: "ConfigMapNotUpdated", Unknown: "ConfigMapNotReconciled" },
  TemplateUpdate: { True: "TemplateUpdated", False: "TemplateNotUpdated", Unknown: "TemplateNotReconciled" },
  SecretUpdate: { True: "SecretUpdated", False: "SecretNotUpdated", Unknown: "SecretNotReconciled" },
} as const;

export const ACCOUNT_FINALIZER = "runtimes.opendatahub.io/nim-cleanup-finalizer";
/** The data key of the key Secret. */
export const API_KEY_FIELD = "api_key";
/** On the key Secret, with any value: check the key now. It is removed afterwards. */
export const FORCE_VALIDATION_ANNOTATION = "runtimes.opendatahub.io/nim-force-validation";

/** Where a reference in an Account leads. One without a namespace means the Account's. */
export function resolveReference(account: Account, reference: ObjectReference | undefined): ObjectRef | undefined {
  return reference?.name
    ? { name: reference.name, namespace: reference.namespace || account.metadata.namespace }
    : undefined;
}
