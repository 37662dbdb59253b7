import { type ServingRuntime, ServingRuntimes } from "../api/kserve.js";
import { manifest } from "../kube/kind.js";
import type { Manifest } from "../kube/objects.js";

/** Names in the runtime that whoever deploys it fills in or replaces. */
export const PLACEHOLDER = { keySecret: "nvidia-nim-secrets", pullSecret: "ngc-secret", claim: "nim-pvc" } as const;
export const KEY_VARIABLE = "NGC_API_KEY";
export const NIM_RUNTIME_ANNOTATION = "runtimes.opendatahub.io/nvidia-nim";
export const DASHBOARD_LABEL = { "opendatahub.io/dashboard": "true" } as const;
export const MANAGED_LABEL = { "opendatahub.io/managed": "true" } as const;
/** Where the runtime is kept on a cluster without Templates. */
export const RUNTIME_FIELD = "servingruntime.yaml";
export const SERVING_PORT = 8000;

const CACHE_PATH = "/mnt/models/cache";

/** What a NIM writes to. OpenShift runs it under a random uid that owns none of these. */
const SCRATCH = {
  "nim-cache": "/.cache",
  "nim-workspace": "/opt/nim/workspace",
  "nim-nginx": "/opt/nim/nginx",
  "nim-generated-configs": "/opt/nim/generated_configs",
  "nim-dot-cache": "/opt/nim/.cache",
  "nim-dot-config": "/opt/nim/.config",
  "nim-dot-triton": "/opt/nim/.triton",
};

/** The runtime that every model starts from. An air-gapped one gets no key: with one, a NIM tries to log in. */
export function baseRuntime({ airGapped }: { airGapped: boolean }): ServingRuntime & Manifest {
  const key = { name: KEY_VARIABLE, valueFrom: { secretKeyRef: { name: PLACEHOLDER.keySecret, key: KEY_VARIABLE } } };
  return manifest(ServingRuntimes, {
    metadata: {
      name: "nvidia-nim-runtime",
      labels: DASHBOARD_LABEL,
      annotations: {
        "openshift.io/display-name": "NVIDIA NIM",
        "opendatahub.io/recommended-accelerators": '["nvidia.com/gpu"]',
        [NIM_RUNTIME_ANNOTATION]: "true",
      },
    },
    spec: {
      annotations: { "prometheus.io/path": "/v1/metrics", "prometheus.io/port": String(SERVING_PORT) },
      multiModel: false,
      protocolVersions: ["grpc-v2", "v2"],
      supportedModelFormats: [{ name: "replace-me" }],
      imagePullSecrets: airGapped ? undefined : [{ name: PLACEHOLDER.pullSecret }],
      containers: [
        {
          name: "kserve-container",
          image: "",
          ports: [{ containerPort: SERVING_PORT, protocol: "TCP" }],
          env: [{ name: "NIM_CACHE_PATH", value: CACHE_PATH }, ...(airGapped ? [] : [key])],
          resources: {
            requests: { cpu: "1", memory: "4Gi", "nvidia.com/gpu": "2" },
            limits: { cpu: "2", memory: "8Gi", "nvidia.com/gpu": "2" },
          },
          // KServe would mount a pvc:// storage read-only, and the model's download would fail.
          volumeMounts: [
            { name: PLACEHOLDER.claim, mountPath: CACHE_PATH },
            { name: "shm", mountPath: "/dev/shm" },
            ...Object.entries(SCRATCH).map(([name, mountPath]) => ({ name, mountPath })),
          ],
        },
      ],
      volumes: [
        { name: PLACEHOLDER.claim, persistentVolumeClaim: { claimName: PLACEHOLDER.claim } },
        { name: "shm", emptyDir: { medium: "Memory", sizeLimit: "2Gi" } },
        ...Object.keys(SCRATCH).map((name) => ({ name, emptyDir: {} })),
      ],
    },
  });
}
