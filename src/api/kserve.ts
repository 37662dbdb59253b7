import type { Condition } from "../kube/conditions.js";
import { defineKind } from "../kube/kind.js";
import type { KubeObject, StringMap } from "../kube/objects.js";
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
      model?: { modelFormat: { name: string }; runtime?: string; resources?: ResourceRequirements; env?: EnvVar[] };
    };
  };
  status?: {
    url?: string;
    conditions?: Condition[];
    modelStatus?: { transitionStatus?: string; lastFailureInfo?: { reason?: string; message?: string } };
  };
}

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
