// Nodes and pods of the size and shape that a real cluster has.
import { range } from "./measure.js";

const TIME = "2025-01-01T00:00:00Z";
const digest = (seed: number) => `sha256:${String(seed).padStart(64, "a")}`;

/** A Ready Node that no kubelet backs. */
export function readyNode(name: string, allocatable: object) {
  const labels = { "kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "topology.kubernetes.io/zone": "a" };
  const pressures = ["MemoryPressure", "DiskPressure", "PIDPressure"].map((type) => ({ type, status: "False" }));
  const conditions = [{ type: "Ready", status: "True" }, ...pressures].map((condition) => ({
    ...condition,
    ...{
      reason: "Kubelet",
      message: "the kubelet is posting status",
      lastHeartbeatTime: TIME,
      lastTransitionTime: TIME,
    },
  }));
  const images = range(20).map((i) => ({ names: [`example.com/app-${i}@${digest(i)}`], sizeBytes: 1e8 + i }));
  return { metadata: { name, labels }, status: { capacity: allocatable, allocatable, conditions, images } };
}

/** A bound pod with a sidecar, probes, variables and volumes. */
export function boundPod(index: number, nodeName: string) {
  const app = `app-${index % 400}`;
  const container = (name, cpu) => ({
    name,
    image: `example.com/${app}/${name}@${digest(index % 400)}`,
    args: ["--config=/etc/config/settings.yaml", "--log-level=info"],
    env: range(8).map((i) => ({ name: `SETTING_${i}`, value: `https://service-${i}.${app}.svc:8443` })),
    resources: { requests: { cpu, memory: `${256 + (index % 8) * 64}Mi` }, limits: { memory: "1Gi" } },
    readinessProbe: { httpGet: { path: "/readyz", port: 8080 } },
    volumeMounts: [{ name: "config", mountPath: "/etc/config" }],
  });
  return {
    metadata: {
      name: `${app}-${index}`,
      namespace: "default",
      labels: { app, "pod-template-hash": "5d9c7b6f4", "app.kubernetes.io/part-of": "platform" },
      annotations: { "prometheus.io/scrape": "true", "checksum/config": digest(index % 400) },
    },
    spec: {
      nodeName,
      containers: [container("main", `${100 + (index % 40) * 10}m`), container("sidecar", "50m")],
      volumes: [{ name: "config", configMap: { name: app } }],
    },
  };
}
