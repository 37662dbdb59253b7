// The DaemonSets that a GPU cluster runs, with the tolerations that their makers give them.
import { Namespaces } from "../../api/core.js";
import type { PodTemplate } from "../../api/pod.js";
import { DaemonSets } from "../../api/workloads.js";
import type { KubeClient } from "../../kube/client.js";

export const GPU = "nvidia.com/gpu";
export const DEVICE_PLUGIN = { name: "nvidia-device-plugin-daemonset", namespace: "nvidia-gpu-operator" };
export const DNS = { name: "dns-default", namespace: "openshift-dns" };
/** NVIDIA's operator sets these on a GPU Node some time after it is Ready. */
export const GPU_NODE_LABELS = { "nvidia.com/gpu.present": "true", "nvidia.com/gpu.deploy.device-plugin": "true" };

export async function installNodeAgents(admin: KubeClient): Promise<void> {
  const install = async (metadata: typeof DNS, pod: PodTemplate["spec"]): Promise<void> => {
    const labels = { app: metadata.name };
    const template = { metadata: { labels }, spec: { ...pod, priorityClassName: "system-node-critical" } };
    await admin.apply(Namespaces, { metadata: { name: metadata.namespace } });
    await admin.apply(DaemonSets, { metadata, spec: { selector: { matchLabels: labels }, template } });
  };
  await install(DEVICE_PLUGIN, {
    nodeSelector: { "nvidia.com/gpu.deploy.device-plugin": "true" },
    tolerations: [{ key: GPU, operator: "Exists", effect: "NoSchedule" }],
    containers: [{ name: "device-plugin", image: "example.com/device-plugin" }],
  });
  await install(DNS, {
    nodeSelector: { "kubernetes.io/os": "linux" },
    containers: [{ name: "dns", image: "example.com/dns", resources: { requests: { cpu: "60m", memory: "110Mi" } } }],
  });
}
