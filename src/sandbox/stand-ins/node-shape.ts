import type { Node, Taint } from "../../api/core.js";
import type { Condition } from "../../kube/conditions.js";
import type { StringMap } from "../../kube/objects.js";
import { timestamp } from "../../kube/time.js";
import { LOOPBACK } from "../ports.js";

export const TYPE_LABEL = "node.kubernetes.io/instance-type";
export const WORKER_LABEL = "node-role.kubernetes.io/worker";

/**
 * How the kubelet is set up. `openshift` reserves half a core and 1 GiB, `openshift-4.21` reserves by the machine's
 * size, as clusters installed from that release do, `kubeadm` reserves nothing, and `eks` leaves what a small
 * machine on EKS does.
 */
export type KubeletProfile = "openshift" | "openshift-4.21" | "kubeadm" | "eks";

export interface NodeShape {
  readonly name: string;
  /** The machine's size, before the kubelet's reserve. */
  readonly cpu: number;
  readonly memoryMb: number;
  readonly gpus?: number;
  /** Default 120. */
  readonly diskGiB?: number | undefined;
  /** Default `amd64`. */
  readonly arch?: string | undefined;
  /** Default `openshift`. */
  readonly profile?: KubeletProfile | undefined;
  readonly labels?: StringMap | undefined;
  readonly annotations?: StringMap | undefined;
  readonly taints?: Taint[] | undefined;
  readonly providerID?: string | undefined;
}

/** The labels that a cloud's controller gives a Node. */
export function cloudLabels(type: string, region: string, zone: string): StringMap {
  return { [TYPE_LABEL]: type, "topology.kubernetes.io/region": region, "topology.kubernetes.io/zone": zone };
}

export function readyCondition(status: Condition["status"], reason: string): Condition & { lastHeartbeatTime: string } {
  return { type: "Ready", status, reason, lastHeartbeatTime: timestamp(), lastTransitionTime: timestamp() };
}

/** The Node that a kubelet registers, without conditions and devices. */
export function nodeFor(shape: NodeShape, kubeletPort: number): Node {
  const { name, cpu, memoryMb, diskGiB = 120, arch = "amd64", profile = "openshift" } = shape;
  const own = { "kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "kubernetes.io/arch": arch };
  const ofOpenShift: StringMap = profile.startsWith("openshift")
    ? { [WORKER_LABEL]: "", "node.openshift.io/os_id": "rhcos" }
    : {};
  const pods = { kubeadm: "110", eks: "29", openshift: "250", "openshift-4.21": "250" }[profile];
  const reserve = reserveOf(profile, cpu, memoryMb / 1024);
  return {
    metadata: { name, labels: { ...own, ...ofOpenShift, ...shape.labels }, annotations: shape.annotations },
    spec: { taints: shape.taints, providerID: shape.providerID },
    status: {
      addresses: [{ type: "InternalIP", address: LOOPBACK }],
      daemonEndpoints: { kubeletEndpoint: { Port: kubeletPort } },
      capacity: { pods, cpu: String(cpu), memory: `${memoryMb}Mi`, "ephemeral-storage": `${diskGiB}Gi` },
      // The eviction margins, 100 MiB of memory and a tenth of the disk, come off too.
      allocatable: {
        pods,
        cpu: `${Math.round((cpu - reserve.cpu) * 1000)}m`,
        memory: `${Math.floor(memoryMb - reserve.memoryGiB * 1024 - 100)}Mi`,
        "ephemeral-storage": `${Math.floor((diskGiB * 0.9 - reserve.diskGiB) * 1024)}Mi`,
      },
    },
  };
}

function reserveOf(
  profile: KubeletProfile,
  cores: number,
  gib: number,
): Record<"cpu" | "memoryGiB" | "diskGiB", number> {
  if (profile === "kubeadm") return { cpu: 0, memoryGiB: 0, diskGiB: 0 };
  if (profile === "eks") return { cpu: 0.07 + 0.0025 * cores, memoryGiB: 0.075 * gib + 0.56, diskGiB: 1 };
  if (profile === "openshift") return { cpu: 0.5, memoryGiB: 1, diskGiB: 1 };
  const memoryGiB = gib > 128 ? 7.72 + 0.02 * (gib - 120) : 1 + 0.06 * Math.max(0, gib - 8);
  return { cpu: Math.max(0.5, 0.06 + 0.012 * (cores - 1)), memoryGiB: Math.round(memoryGiB), diskGiB: 1 };
}
