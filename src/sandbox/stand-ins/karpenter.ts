import { CoreEvents, type Node, Nodes } from "../../api/core.js";
import type { CustomResourceDefinition } from "../../api/crd.js";
import { type NodeClaim, NodeClaims, type NodePool, NodePools } from "../../api/karpenter.js";
import { hasEnded, Pods } from "../../api/pod.js";
import { type ConditionUpdate, isConditionTrue } from "../../kube/conditions.js";
import { controllerOf, isDeleting, type Stored, type StringMap } from "../../kube/objects.js";
import { meetsRequirement } from "../../kube/selector.js";
import {
  bySameName,
  type Controller,
  defineController,
  type ObjectContext,
  type Result,
  requeueAfter,
} from "../../runtime/index.js";
import { immutableCrd, looseCrd } from "../crds.js";
import { REGION } from "./cluster-config.js";
import { DRAIN_RETRY_MS, drain } from "./drain.js";
import type { Kubelets } from "./kubelets.js";
import { DEFAULT_TYPES, INSTANCE_TYPES } from "./machine-sets.js";
import { GPU } from "./node-agents.js";
import { cloudLabels, TYPE_LABEL } from "./node-shape.js";
import type { StandIn, StandInEnvironment } from "./stand-in.js";

export const KARPENTER_ZONES = [`${REGION}a`, `${REGION}b`];
const EC2_CLASS = { group: "karpenter.k8s.aws", kind: "EC2NodeClass", name: "default" };
const [POOL, MARKET, ZONE] = ["karpenter.sh/nodepool", "karpenter.sh/capacity-type", "topology.kubernetes.io/zone"];
const UNREGISTERED = { key: "karpenter.sh/unregistered", effect: "NoExecute" };

export interface NodePoolOptions extends Partial<NodeClaim["spec"]>, Pick<NodePool["spec"], "limits"> {
  /** Default `Never`. The stand-in knows only that and `0s`. */
  readonly consolidateAfter?: string;
}

/** A NodePool of these types in both zones and markets, which is offered to Slipway. */
export function nodePool(name: string, types: readonly string[], options: NodePoolOptions = {}): NodePool {
  const { limits, consolidateAfter = "Never", ...spec } = options;
  const requirements = Object.entries({
    [TYPE_LABEL]: types,
    [ZONE]: KARPENTER_ZONES,
    [MARKET]: ["on-demand", "spot"],
  });
  return {
    metadata: { name, labels: { "slipway.dev/offer": "true" } },
    spec: {
      limits,
      disruption: { consolidateAfter },
      template: {
        spec: {
          nodeClassRef: EC2_CLASS,
          requirements: requirements.map(([key, values]) => ({ key, operator: "In", values: [...values] })),
          ...spec,
        },
      },
    },
  };
}

/**
 * Stands in for Karpenter on AWS: it launches, registers and terminates NodeClaims, and consolidates a pool's empty
 * Nodes. It makes no NodeClaims for pending pods. Only `--platform karpenter` starts with a NodePool.
 */
export class Karpenter implements StandIn {
  readonly replaceable = "karpenter";
  readonly crds: CustomResourceDefinition[] = [immutableCrd(NodeClaims), looseCrd(NodePools)];
  /** What the cloud sells. Any other type is never available. */
  readonly sizes = new Map(Object.entries(INSTANCE_TYPES));
  readonly #soldOut = new Set<string>();
  readonly #environment: StandInEnvironment;
  readonly #kubelets: Kubelets;

  constructor(environment: StandInEnvironment, kubelets: Kubelets) {
    this.#environment = environment;
    this.#kubelets = kubelets;
  }

  /** NodeClaims for this `TYPE`, `TYPE/ZONE` or `TYPE/spot` are deleted while it is sold out. */
  setSoldOut(target: string, soldOut: boolean): void {
    if (soldOut) this.#soldOut.add(target);
    else this.#soldOut.delete(target);
  }

  reset(): void {
    this.#soldOut.clear();
  }

  async start(): Promise<void> {
    const { platform, plane, without } = this.#environment;
    // Another Karpenter serves another kind of node class.
    if (platform !== "karpenter" || without.includes(this.replaceable)) return;
    await plane.admin.create(NodePools, nodePool("sandbox", DEFAULT_TYPES));
  }

  controllers(): Controller[] {
    return [
      defineController(NodeClaims, {
        name: "karpenter",
        reads: [NodePools],
        watches: [bySameName(Nodes)],
        reconcile: (claim, context) => this.#advance(claim, context),
        finalizer: { name: "karpenter.sh/termination", needed: isServed, cleanup: terminate },
      }),
    ];
  }

  async #advance(claim: Stored<NodeClaim>, context: ObjectContext<NodeClaim>): Promise<Result> {
    const { client, report } = context;
    const { metadata, spec, status } = claim;
    if (!isServed(claim)) return;
    if (!status?.providerID) return this.#launch(claim, context);
    const node = await client.find(Nodes, { name: metadata.name });
    if (!node && status.nodeName) return void (await client.delete(NodeClaims, claim));
    const size = this.sizes.get(metadata.labels?.[TYPE_LABEL] ?? "");
    if (!node) {
      const kubelet = { name: metadata.name, profile: "eks", diskGiB: 20, providerID: status.providerID } as const;
      return void (size && (await this.#kubelets.join({ ...size, ...kubelet, taints: [UNREGISTERED] })));
    }
    if (!status.nodeName) {
      const { labels, annotations } = metadata;
      const taints = [...(node.spec?.taints ?? []), ...(spec.taints ?? []), ...(spec.startupTaints ?? [])];
      if (taints.some(({ key }) => key === UNREGISTERED.key)) {
        await client.patch(Nodes, node, {
          metadata: { resourceVersion: node.metadata.resourceVersion, labels, annotations },
          spec: { taints: taints.filter(({ key }) => key !== UNREGISTERED.key) },
        });
      }
      return report({ nodeName: metadata.name, conditions: [reached("Registered")] });
    }
    if (!isConditionTrue(status.conditions, "Initialized"))
      return report({ conditions: [initialization(claim, node)] });
    return consolidate(claim, context);
  }

  async #launch(claim: Stored<NodeClaim>, { client, report }: ObjectContext<NodeClaim>): Promise<void> {
    const { name, uid } = claim.metadata;
    const labels = this.#offerings().find((offering) => this.#suits(offering, claim));
    if (!labels) {
      await client.create(CoreEvents, {
        metadata: { name: `${name}.${uid}`, namespace: "default" },
        involvedObject: { apiVersion: NodeClaims.apiVersion, kind: NodeClaims.kind, name, uid },
        type: "Warning",
        reason: "InsufficientCapacityError",
        message: `NodeClaim ${name} event: creating instance, insufficient capacity`,
      });
      return void (await client.delete(NodeClaims, claim));
    }
    await client.patch(NodeClaims, claim, { metadata: { labels } });
    const waiting = { status: "Unknown", reason: "AwaitingReconciliation" } as const;
    await report({
      providerID: `aws:///${labels[ZONE]}/i-${uid.replaceAll("-", "").slice(0, 17)}`,
      conditions: [reached("Launched"), { type: "Registered", ...waiting }, { type: "Initialized", ...waiting }],
    });
  }

  /** The labels of all that could be launched. Spot comes first, as it does on AWS. */
  #offerings(): StringMap[] {
    return ["spot", "on-demand"].flatMap((market) =>
      [...this.sizes].flatMap(([type, { arch = "amd64" }]) =>
        KARPENTER_ZONES.map((zone) => {
          const system = { "kubernetes.io/arch": arch, "kubernetes.io/os": "linux" };
          return { ...cloudLabels(type, REGION, zone), ...system, [MARKET]: market };
        }),
      ),
    );
  }

  #suits(offering: StringMap, { spec }: NodeClaim): boolean {
    const type = offering[TYPE_LABEL] ?? "";
    const gpus = this.sizes.get(type)?.gpus ?? 0;
    const devices = Object.entries(spec.resources?.requests ?? {}).filter(([name]) => name.includes("/"));
    return (
      ![type, `${type}/${offering[ZONE]}`, `${type}/${offering[MARKET]}`].some((target) => this.#soldOut.has(target)) &&
      spec.requirements.every((one) => !(one.key in offering) || meetsRequirement(one, offering)) &&
      spec.requirements.every(({ minValues = 1 }) => minValues <= 1) &&
      devices.every(([name, count]) => name === GPU && Number(count) <= gpus)
    );
  }
}

/** A Karpenter ignores claims for a kind of node class that is not its own. */
function isServed({ spec }: NodeClaim): boolean {
  return spec.nodeClassRef.kind === EC2_CLASS.kind;
}

function reached(type: string): ConditionUpdate {
  return { type, status: "True", reason: type };
}

function initialization({ spec }: NodeClaim, node: Node): ConditionUpdate {
  const waits = (reason: string, message: string): ConditionUpdate => ({
    type: "Initialized",
    status: "Unknown",
    reason,
    message,
  });
  if (!isConditionTrue(node.status?.conditions, "Ready")) return waits("NodeNotReady", "Node status is NotReady");
  const taint = spec.startupTaints?.find(({ key }) => node.spec?.taints?.some((one) => one.key === key));
  if (taint) return waits("StartupTaintsExist", `StartupTaint "${taint.key}:${taint.effect}" still exists`);
  const lacking = Object.keys(spec.resources?.requests ?? {}).find(
    (name) => (node.status?.allocatable?.[name] ?? "0") === "0",
  );
  return lacking ? waits("ResourceNotRegistered", `Resource "${lacking}" is not registered`) : reached("Initialized");
}

async function consolidate(claim: Stored<NodeClaim>, { cache, client }: ObjectContext<NodeClaim>): Promise<Result> {
  const { name, labels, annotations } = claim.metadata;
  const pool = cache.get(NodePools, labels?.[POOL] ?? "");
  if (pool?.spec.disruption?.consolidateAfter !== "0s" || annotations?.["karpenter.sh/do-not-disrupt"]) return;
  const pods = await client.list(Pods, { fieldSelector: `spec.nodeName=${name}` });
  if (pods.some((pod) => !hasEnded(pod) && controllerOf(pod)?.kind !== "DaemonSet")) return requeueAfter(1000);
  await client.delete(NodeClaims, claim);
}

async function terminate({ metadata }: Stored<NodeClaim>, { client }: ObjectContext<NodeClaim>): Promise<Result> {
  const { name, annotations } = metadata;
  const node = await client.find(Nodes, { name });
  if (!node || isDeleting(node)) return;
  const overdue = Date.parse(annotations?.["karpenter.sh/nodeclaim-termination-timestamp"] ?? "") <= Date.now();
  if (!overdue && !(await drain(client, name)).done) return requeueAfter(DRAIN_RETRY_MS);
  await client.delete(Nodes, { name });
}
