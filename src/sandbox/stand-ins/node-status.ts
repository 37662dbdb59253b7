// The Node half of the kubelet stand-in: it becomes Ready, gains its GPUs and renews its Lease.
import { Leases } from "../../api/coordination.js";
import { type Node, Nodes } from "../../api/core.js";
import { Pods } from "../../api/pod.js";
import { findCondition, isConditionTrue } from "../../kube/conditions.js";
import { isDeleting, type Stored } from "../../kube/objects.js";
import { microTimestamp } from "../../kube/time.js";
import {
  type Context,
  type Controller,
  defineController,
  index,
  type Result,
  requeueAfter,
  view,
  watch,
} from "../../runtime/index.js";
import { containsJson } from "../../support/json.js";
import { DEVICE_PLUGIN, GPU, GPU_NODE_LABELS } from "./node-agents.js";
import { readyCondition, TYPE_LABEL } from "./node-shape.js";
import { Stopwatches } from "./stopwatches.js";

/** On a Node: the GPUs that a device plugin finds there. */
export const GPUS_ANNOTATION = "sandbox.slipway.dev/gpus";
/** The reason of a new Node's Ready condition. The stand-in leaves a Node that is not Ready for any other as it is. */
export const STARTING = "KubeletStarting";
const HEARTBEAT_MS = 60_000;

export interface NodeDelays {
  /** From registering to Ready. */
  readyMs: number;
  /** From the start of the device plugin to its GPUs. */
  gpusMs: number;
}

const PluginPods = view(Pods, { labels: { matchLabels: { app: DEVICE_PLUGIN.name } } });
const pluginsByNode = index(PluginPods, ({ spec }) => [spec.nodeName]);

export function nodeStatusControllers(delays: NodeDelays): Controller[] {
  const [registered, pluginStarted, renewed] = [new Stopwatches(), new Stopwatches(), new Stopwatches()];

  async function becomeReady(node: Stored<Node>, { client }: Context): Promise<Result> {
    const { name, labels, resourceVersion } = node.metadata;
    const left = delays.readyMs - registered.elapsed(name);
    if (left > 0) return requeueAfter(Math.min(left, HEARTBEAT_MS));
    // A Node is of no use until the cloud's controller has initialized it.
    if (!labels?.[TYPE_LABEL]) return;
    const patch = { metadata: { resourceVersion }, status: { conditions: [readyCondition("True", "KubeletReady")] } };
    await client.patch(Nodes, node, patch, { subresource: "status" });
  }

  async function advertiseGpus(node: Stored<Node>, { cache, client }: Context): Promise<Result> {
    const { name, labels, annotations } = node.metadata;
    const gpus = annotations?.[GPUS_ANNOTATION];
    if (gpus === undefined || !isConditionTrue(node.status?.conditions, "Ready")) return;
    if (!containsJson(labels, GPU_NODE_LABELS)) {
      return void (await client.patch(Nodes, node, { metadata: { labels: GPU_NODE_LABELS } }));
    }
    const served = cache
      .lookup(pluginsByNode, name)
      .some((pod) => !isDeleting(pod) && isConditionTrue(pod.status?.conditions, "Ready"));
    const advertised = node.status?.allocatable?.[GPU];
    if (advertised === undefined) {
      if (!served) return;
      const left = delays.gpusMs - pluginStarted.elapsed(name);
      if (left > 0) return requeueAfter(Math.min(left, HEARTBEAT_MS));
    }
    const count = served ? gpus : "0";
    if (count === advertised) return;
    const status = { capacity: { [GPU]: gpus }, allocatable: { [GPU]: count } };
    await client.patch(Nodes, node, { status }, { subresource: "status" });
  }

  async function heartbeat({ metadata: { name, uid } }: Stored<Node>, { client }: Context): Promise<Result> {
    if (!renewed.has(name) || renewed.elapsed(name) >= HEARTBEAT_MS / 2) {
      const ownerReferences = [{ apiVersion: "v1", kind: "Node", name, uid }];
      await client.apply(Leases, {
        metadata: { name, namespace: "kube-node-lease", ownerReferences },
        spec: { holderIdentity: name, leaseDurationSeconds: 300, renewTime: microTimestamp() },
      });
      renewed.set(name, Date.now());
    }
    return requeueAfter(HEARTBEAT_MS);
  }

  return [
    defineController(Nodes, {
      name: "kubelet-nodes",
      watches: [watch(PluginPods, ({ spec }) => [spec.nodeName])],
      reconcile: (node, context) =>
        findCondition(node.status?.conditions, "Ready")?.reason === STARTING
          ? becomeReady(node, context)
          : advertiseGpus(node, context),
      async gone(name): Promise<void> {
        registered.delete(name);
        pluginStarted.delete(name);
      },
    }),
    defineController(Nodes, {
      name: "kubelet-leases",
      reconcile: heartbeat,
      gone: async (name) => void renewed.delete(name),
    }),
  ];
}
