import { Nodes } from "../../api/core.js";
import type { CustomResourceDefinition } from "../../api/crd.js";
import { KubeletConfigs, MachineConfigPools, MachineConfigs } from "../../api/machine-config.js";
import { SecurityContextConstraints } from "../../api/openshift.js";
import { hasEnded, Pods } from "../../api/pod.js";
import { NodeResourceTopologies } from "../../api/topology.js";
import { tryParseQuantity } from "../../kube/quantity.js";
import { type Controller, defineController, ensure, index, view, watch } from "../../runtime/index.js";
import { sum } from "../../support/collections.js";
import type { JsonObject } from "../../support/json.js";
import { looseCrd } from "../crds.js";
import { isOpenShift, type StandIn, type StandInEnvironment } from "./stand-in.js";

const GPU = "nvidia.com/gpu";
const RESOURCES = ["cpu", "memory", GPU];

const Residents = view(Pods, {
  fields: [{ path: "spec.nodeName", not: "" }],
  keep: (pod) =>
    hasEnded(pod)
      ? undefined
      : { node: pod.spec.nodeName, requests: pod.spec.containers.map(({ resources }) => resources?.requests) },
});
const residentsByNode = index(Residents, ({ node }) => [node]);

/**
 * Stands in for the exporter on GPU nodes, which get two zones if they have several GPUs, and for OpenShift's
 * MachineConfigPools. Pods fill the zones in order. The policy is best-effort, so it refuses none.
 */
export class Topologies implements StandIn {
  readonly crds: CustomResourceDefinition[];
  readonly #environment: StandInEnvironment;

  constructor(environment: StandInEnvironment) {
    this.#environment = environment;
    const scc = looseCrd(SecurityContextConstraints, { status: false });
    const ofOpenShift = [
      scc,
      looseCrd(MachineConfigPools),
      looseCrd(KubeletConfigs),
      looseCrd(MachineConfigs, { status: false }),
    ];
    this.crds = { openshift: ofOpenShift, hypershift: [scc], kubernetes: [], karpenter: [] }[environment.platform];
  }

  async start(): Promise<void> {
    const { plane, platform } = this.#environment;
    if (platform !== "openshift") return;
    await plane.admin.create(MachineConfigPools, {
      metadata: { name: "worker", labels: { "pools.operator.machineconfiguration.openshift.io/worker": "" } },
      spec: { nodeSelector: { matchLabels: { "node-role.kubernetes.io/worker": "" } } },
    });
  }

  operatorSettings(): JsonObject {
    return { numa: { exporterImage: "slipway:sandbox", installScc: isOpenShift(this.#environment.platform) } };
  }

  controllers(): Controller[] {
    const controller = defineController(Nodes, {
      name: "topologies",
      reads: [NodeResourceTopologies],
      watches: [watch(Residents, ({ node }) => [node])],
      async reconcile({ metadata: { name, labels }, status }, { cache, apply }): Promise<void> {
        const total = (resource: string): number => tryParseQuantity(status?.allocatable?.[resource] ?? 0) ?? 0;
        // A node with no instance type was added by a test, which may publish a topology of its own.
        if (total(GPU) === 0 || !labels?.["node.kubernetes.io/instance-type"]) return;
        const requests = cache.lookup(residentsByNode, name).flatMap((pod) => pod.requests);
        const count = total(GPU) > 1 ? 2 : 1;
        const zones = Array.from({ length: count }, (_, zone) => ({
          name: `node-${zone}`,
          type: "Node",
          resources: RESOURCES.map((resource) => {
            const size = Math.floor(total(resource) / count);
            const used = Math.ceil(sum(requests.map((list) => tryParseQuantity(list?.[resource] ?? 0) ?? 0)));
            const available = Math.min(size, Math.max(0, size * (zone + 1) - used));
            return { name: resource, capacity: String(size), allocatable: String(size), available: String(available) };
          }),
        }));
        const attributes = [{ name: "topologyManagerPolicy", value: "best-effort" }];
        await apply([ensure(NodeResourceTopologies, { metadata: { name }, zones, attributes })]);
      },
    });
    return [controller];
  }
}
