import { hasEnded, type Pod, Pods } from "../../api/pod.js";
import type { KubeClient } from "../../kube/client.js";
import { localCopy } from "../../kube/local-copy.js";
import { formatFieldSelector } from "../../kube/selector.js";

/** The pods of one node, reduced to what bears on its topology. */
export class LocalPods {
  #states: ReadonlyMap<string, string> = new Map();

  hasEnded(key: string): boolean {
    return this.#states.get(key) === "ended";
  }

  isGuaranteed(key: string): boolean {
    return this.#states.get(key)?.endsWith(" Guaranteed") === true;
  }

  /** Runs until the client's signal aborts. `onChange` is also called after each list. */
  async follow(
    client: KubeClient,
    node: string,
    onChange: () => void,
    onError: (error: unknown) => void,
  ): Promise<void> {
    const fieldSelector = formatFieldSelector([{ path: "spec.nodeName", is: node }]);
    for await (const event of localCopy(client, Pods, { fieldSelector, fromServerCache: true }, stateOf)) {
      if (event.type === "FAILED") onError(event.error);
      if (!("items" in event)) continue;
      this.#states = event.items;
      onChange();
    }
  }
}

// The kubelet gives a pod its resources when it admits it, which first shows as a start time.
function stateOf(pod: Pod): string {
  return hasEnded(pod) ? "ended" : `${pod.status?.phase} ${pod.status?.startTime} ${pod.status?.qosClass}`;
}
