import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { NodePools } from "../../../src/api/karpenter.js";
import { defineKind } from "../../../src/kube/kind.js";
import { freePort } from "../../../src/sandbox/ports.js";
import { KARPENTER_ZONES, type NodePoolOptions, nodePool } from "../../../src/sandbox/stand-ins/karpenter.js";
import { INSTANCE_TYPES } from "../../../src/sandbox/stand-ins/machine-sets.js";
import type { TestSandbox } from "../sandbox.js";
import { runKwokKubelets } from "./kwok.js";
import type { Peer } from "./peer.js";
import { SPARE_SIZE, SPARE_TYPES } from "./spare-types.js";

const NodeClasses = defineKind("karpenter.kwok.sh/v1alpha1", "KWOKNodeClass", "kwoknodeclasses", "Cluster");
const SIZES = { ...INSTANCE_TYPES, ...Object.fromEntries(SPARE_TYPES.map((type) => [type, SPARE_SIZE])) };

/** Karpenter with its kwok provider, which makes Nodes and no machines. It listens on every interface. */
export const KARPENTER: Peer = {
  variable: "SLIPWAY_KARPENTER",
  replaces: "karpenter",
  async prepare(sandbox, { directory, probeAddress }) {
    if (!process.env.SLIPWAY_LOOPBACK_ONLY) throw new Error("Karpenter runs only under test/peers/isolate.sh");
    const offerings = ["on-demand", "spot"].flatMap((market) =>
      KARPENTER_ZONES.map((zone) => ({
        Price: market === "spot" ? 1 : 2,
        Requirements: [
          { key: "karpenter.sh/capacity-type", operator: "In", values: [market] },
          { key: "topology.kubernetes.io/zone", operator: "In", values: [zone] },
        ],
      })),
    );
    const types = Object.entries(SIZES).map(([name, { cpu, memoryMb, gpus }]) => {
      const resources = {
        cpu,
        memory: `${memoryMb}Mi`,
        "ephemeral-storage": "20Gi",
        "nvidia.com/gpu": gpus || undefined,
      };
      return { name, offerings, resources, architecture: "amd64", operatingSystems: ["linux"] };
    });
    const file = join(directory, "instance-types.json");
    await writeFile(file, JSON.stringify(types));
    const args = [
      "--disable-leader-election",
      `--metrics-port=${await freePort()}`,
      `--health-probe-port=${probeAddress.split(":")[1]}`,
      `--instance-types-file-path=${file}`,
    ];
    return { args, stopped: runKwokKubelets(sandbox) };
  },
};

/** Adds an offered NodePool, on the stand-in or on the real Karpenter, and returns what sells its types out. */
export async function addNodePool(box: TestSandbox, name: string, types: string[], options: NodePoolOptions = {}) {
  if (!box.peers.includes(KARPENTER)) {
    for (const type of types) box.karpenter.sizes.set(type, SIZES[type]);
    await box.admin.create(NodePools, nodePool(name, types, options));
    return async (soldOut: boolean) => {
      for (const type of types) box.karpenter.setSoldOut(type, soldOut);
    };
  }
  // The kwok provider has no capacity for a class that does not exist.
  const setSoldOut = async (soldOut: boolean) => {
    if (soldOut) await box.admin.delete(NodeClasses, { name });
    else await box.admin.apply(NodeClasses, { metadata: { name }, spec: { nodeRegistrationDelay: "1s" } });
  };
  await setSoldOut(false);
  const nodeClassRef = { group: NodeClasses.group, kind: NodeClasses.kind, name };
  await box.admin.create(NodePools, nodePool(name, types, { nodeClassRef, ...options }));
  return setSoldOut;
}
