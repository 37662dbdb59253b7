// Asks each exporter's kubelet for its topology policy, since only the kubelet knows what its flags and files add up to.
// The exporter does not ask for itself: the right to do so would let every node run commands in any pod of the cluster.
import { Nodes } from "../../../api/core.js";
import { Pods } from "../../../api/pod.js";
import { objectPath } from "../../../kube/kind.js";
import { type Controller, defineController, type Result, requeueAfter, view } from "../../../runtime/index.js";
import { valueAt } from "../../../support/json.js";
import { EXPORTER_LABELS, KUBELET_POLICY_ANNOTATION, KUBELET_POLICY_VOLUME } from "./objects.js";

const POLICY_FIELDS = ["topologyManagerPolicy", "topologyManagerScope", "cpuManagerPolicyOptions"];
/** How often to ask, since no event says that a kubelet has been restarted with other settings. */
const ASK_EVERY_MS = 10 * 60_000;

export function kubeletPolicyController(namespace: string): Controller {
  const Asking = view(Pods, {
    namespace,
    labels: { matchLabels: EXPORTER_LABELS },
    keep: ({ metadata, spec }) =>
      spec.nodeName && spec.volumes?.some(({ name }) => name === KUBELET_POLICY_VOLUME)
        ? { node: spec.nodeName, told: metadata.annotations?.[KUBELET_POLICY_ANNOTATION] }
        : undefined,
  });
  return defineController(Asking, {
    name: "kubelet-policy",
    backoff: { firstMs: 1000, maxMs: ASK_EVERY_MS },
    async reconcile(pod, { client }): Promise<Result> {
      const path = `${objectPath(Nodes, { name: pod.node }, "proxy")}/configz`;
      const config = await client.request({ method: "GET", path });
      const fields = POLICY_FIELDS.map((field) => [field, valueAt(config, ["kubeletconfig", field])]);
      const policy = JSON.stringify(Object.fromEntries(fields));
      const annotations = { [KUBELET_POLICY_ANNOTATION]: policy };
      if (policy !== pod.told) await client.patch(Pods, pod, { metadata: { annotations } });
      return requeueAfter(ASK_EVERY_MS);
    },
  });
}
