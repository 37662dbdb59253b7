import { hasEnded, type Pod, Pods } from "../../api/pod.js";
import type { KubeClient } from "../../kube/client.js";
import { keyOf } from "../../kube/objects.js";
import { reflect } from "../../kube/reflector.js";
import { formatFieldSelector } from "../../kube/selector.js";

/** The pods of one node, reduced to what bears on its topology. */
export class LocalPods {
  #states = new Map<string, string>();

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
    let listing = new Map<string, string>();
    for await (const step of reflect(client, Pods, { fieldSelector, pageSize: 25 })) {
      if (step.type === "FAILED") onError(step.error);
      else if (step.type === "LISTING") listing = new Map();
      else if (step.type === "PAGE") for (const pod of step.items) listing.set(keyOf(pod), stateOf(pod));
      else if (step.type === "LISTED") {
        this.#states = listing;
        onChange();
      } else if (step.type !== "BOOKMARK") {
        const [key, state] = [keyOf(step.object), step.type === "DELETED" ? undefined : stateOf(step.object)];
        if (state === this.#states.get(key)) continue;
        if (state === undefined) this.#states.delete(key);
        else this.#states.set(key, state);
        onChange();
      }
    }
  }
}

// The kubelet gives a pod its resources when it admits it, which first shows as a start time.
function stateOf(pod: Pod): string {
  return hasEnded(pod) ? "ended" : `${pod.status?.phase} ${pod.status?.startTime} ${pod.status?.qosClass}`;
}
