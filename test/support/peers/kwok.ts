import { Nodes } from "../../../src/api/core.js";
import { defineController } from "../../../src/runtime/index.js";
import { LOOPBACK } from "../../../src/sandbox/ports.js";
import type { Sandbox } from "../../../src/sandbox/sandbox.js";
import { GPU } from "../../../src/sandbox/stand-ins/node-agents.js";
import { readyCondition } from "../../../src/sandbox/stand-ins/node-shape.js";
import { GPUS_ANNOTATION, STARTING } from "../../../src/sandbox/stand-ins/node-status.js";
import { startEngine } from "../engine.js";

/** Hands the bare Nodes that a kwok provider creates to the sandbox's kubelets. Returns what stops that. */
export function runKwokKubelets({ plane, standIns }: Sandbox): () => unknown {
  const boot = defineController(Nodes, {
    name: "kwok-kubelets",
    async reconcile(node, { client }) {
      if (!node.spec?.providerID?.startsWith("kwok") || node.status?.addresses) return;
      const gpus = node.status?.allocatable?.[GPU];
      if (gpus) await client.patch(Nodes, node, { metadata: { annotations: { [GPUS_ANNOTATION]: gpus } } });
      const status = {
        conditions: [readyCondition("False", STARTING)],
        // As on a real machine, the GPUs wait for the device plugin.
        allocatable: { [GPU]: null },
        addresses: [{ type: "InternalIP", address: LOOPBACK }],
        daemonEndpoints: { kubeletEndpoint: { Port: standIns.kubelets.apiPort } },
      };
      await client.patch(Nodes, node, { status }, { subresource: "status" });
    },
  });
  const engine = startEngine(plane.admin, [boot]);
  return () => engine.stop(0);
}
