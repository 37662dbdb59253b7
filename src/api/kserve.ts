import type { Condition } from "../kube/conditions.js";
import { defineKind } from "../kube/kind.js";
import type { KubeObject, StringMap } from "../kube/objects.js";
import type { JsonObject } from "../support/json.js";
import type { Container, EnvVar, ResourceRequirements, Toleration, Volume } from "./pod.js";

export interface ServingRuntime extends KubeObject {
  spec: {
    annotations?: StringMap;
    multiModel?: boolean;
    protocolVersions?: string[];
    supportedModelFormats?: Array<{ name: string; version?: string; autoSelect?: boolean; priority?: number }>;
    imagePullSecrets?: Array<{ name: string }>;
    containers: Container[];
    volumes?: Volume[];
  };
}

export interface InferenceService extends KubeObject {
  spec: {
    predictor: {
      minReplicas?: number;
      maxReplicas?: number;
      nodeSelector?: StringMap;
      tolerations?: Toleration[];
      securityContext?: JsonObject;
      volumes?: Volume[];
      model?: { modelFormat: { name: string }; runtime?: string; resources?: ResourceRequirements; env?: EnvVar[] };
    };
  };
  status?: {
    /** The address outside the cluster. KServe fills it in even if it publishes nothing there. */
    url?: string;
    address?: { url?: string };
    conditions?: Condition[];
    modelStatus?: { transitionStatus?: string; lastFailureInfo?: { reason?: string; message?: string } };
  };
}

/** Label on an InferenceService. Without `cluster-local`, KServe publishes it. Open Data Hub does so on `exposed`. */
export const VISIBILITY_LABEL = "networking.kserve.io/visibility";
/** With "true", Open Data Hub's KServe puts a proxy that asks for a token in front of the model. */
export const ENABLE_AUTH = "security.opendatahub.io/enable-auth";
/** Label on a model's pods: the name of its InferenceService. */
export const SERVICE_LABEL = "serving.kserve.io/inferenceservice";

export const ServingRuntimes = defineKind<ServingRuntime>(
  "serving.kserve.io/v1alpha1",
  "ServingRuntime",
  "servingruntimes",
);
export const InferenceServices = defineKind<InferenceService>(
  "serving.kserve.io/v1beta1",
  "InferenceService",
  "inferenceservices",
);
