import * as z from "zod";
import { LABEL_KEY } from "../kube/names.js";
import { looseBoolean, section } from "../support/schema.js";

export const numaSettings = section({
  platform: z.enum(["auto", "openshift", "hypershift", "kubernetes"]).default("auto"),
  /** On plain Kubernetes: the node label whose value is the pool's name. */
  poolLabel: z.string().regex(LABEL_KEY, "is not a label key").optional(),
  /** On plain Kubernetes: ask the kubelet for its policy, which takes the right to `get` nodes/proxy. */
  askKubelet: looseBoolean().default(true),
  /** Otherwise this file is read on each node. */
  kubeletConfigFile: z.string().startsWith("/", "is not an absolute path").default("/var/lib/kubelet/config.yaml"),
  /** The manifests pass the operator's own image. */
  exporterImage: z.string().prefault(() => process.env.SLIPWAY_IMAGE ?? ""),
  /** For the exporter's and the scheduler's pods. The manifests pass the operator's own. */
  imagePullSecrets: z
    .array(z.string().min(1))
    .prefault(() => process.env.SLIPWAY_IMAGE_PULL_SECRETS?.match(/[^,]+/g) ?? []),
  allowCustomImage: looseBoolean().prefault(() => process.env.EXPORTER_IMAGE_RESTRICTION === "false"),
  /** This is off by default, because deleting a MachineConfig reboots every node of its pool. */
  removeOldMachineConfigs: looseBoolean().default(false),
  forwardPoolConditions: looseBoolean().default(false),
  /** OpenShift needs it, and other clusters would refuse the object. The chart sets it by what the cluster serves. */
  installScc: looseBoolean().default(false),
});

export type NumaSettings = z.output<typeof numaSettings>;
