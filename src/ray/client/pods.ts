import { Pods } from "../../api/pod.js";
import { RAY_CLUSTER_LABEL, RAY_NODE_TYPE_LABEL } from "../../api/ray.js";
import type { KubeClient } from "../../kube/client.js";
import { isDeleting } from "../../kube/objects.js";
import { execInPod } from "../../kube/pod-exec.js";
import { withLabels } from "../../kube/selector.js";
import { InvalidInputError } from "../../support/errors.js";
import type { Exec } from "./copy.js";
import { RayClusterError, waitHint } from "./errors.js";
import { clusterSources, observe, type Ref } from "./observe.js";
import { describeCluster } from "./status.js";

/**
 * Returns a function that runs commands in the Ray container of the head, or of the named pod. The pod need not be
 * ready, so that a broken Ray can be debugged.
 */
export async function execIn(client: KubeClient, ref: Ref, podName: string | undefined): Promise<Exec> {
  const labelSelector = withLabels({ [RAY_CLUSTER_LABEL]: ref.name });
  const all = await client.list(Pods, { namespace: ref.namespace, labelSelector });
  const running = all.filter((pod) => pod.status?.phase === "Running" && !isDeleting(pod));
  const pod = running.find(({ metadata }) =>
    podName === undefined ? metadata.labels?.[RAY_NODE_TYPE_LABEL] === "head" : metadata.name === podName,
  );
  if (pod) {
    const target = { name: pod.metadata.name, namespace: ref.namespace, container: pod.spec.containers[0]?.name };
    return (command, streams) => execInPod(client, target, command, streams);
  }
  if (podName !== undefined && running.length > 0) {
    const names = running.map(({ metadata }) => metadata.name).join(", ");
    throw new InvalidInputError(`pod: name one of the running pods of "${ref.name}": ${names}`);
  }
  const status = describeCluster(await observe(client, clusterSources(ref)), ref);
  throw new RayClusterError(status, waitHint(status));
}
