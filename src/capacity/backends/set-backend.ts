import { type GrantSpec, OWNER_LABEL } from "../../api/machine-grant.js";
import { fitName } from "../../kube/names.js";
import { isDeleting, keyOf, refOf, type Stored } from "../../kube/objects.js";
import { tryParseQuantity } from "../../kube/quantity.js";
import { UNIT } from "../../placement/amounts.js";
import { MiB } from "../../support/streams.js";
import type { Backend, Leftover, Offer, Size } from "./backend.js";
import type { Dialect, ScalableSet } from "./dialects.js";
import { acquireCopy, INSTASCALE_CLONE_LABEL, releaseCopy } from "./duplicate.js";
import { acquireShare, instaScaleCountLabel, releaseShare } from "./reuse.js";
import type { SetAccess } from "./sets.js";

export interface SetBackendOptions extends SetAccess {
  readonly kubeconfig?: string | undefined;
  /** The sets that may serve as sources. It may be a little stale. */
  readonly sets: () => Promise<ReadonlyArray<Stored<ScalableSet>>>;
  /** Runs `work` when no other work on that set is under way. */
  readonly exclusively: <T>(set: string, work: () => Promise<T>) => Promise<T>;
}

/** MachineSets or MachineDeployments, by either strategy. */
export function setBackend(options: SetBackendOptions): Backend {
  const { dialect, kubeconfig, sets, exclusively } = options;
  return {
    identity: { type: dialect.type, kubeconfig },
    offers: async () => offersOf(dialect, await sets()),
    locate({ source, managed }, id, strategy): ReturnType<Backend["locate"]> {
      const { name } = refOf(source);
      if (strategy === "reuse" && !managed) return { name, strategy };
      // Cluster API adds two suffixes to make a Machine's name, which must still be a label value.
      return { name: `${fitName(name, 35)}-${id}`, strategy: "duplicate" };
    },
    acquire: (grant, pool, { replace }) =>
      pool.strategy === "reuse"
        ? exclusively(pool.source, () => acquireShare(options, grant, pool, replace))
        : acquireCopy(options, grant, pool, replace),
    release: (grant, pool) =>
      pool.strategy === "reuse"
        ? exclusively(pool.source, () => releaseShare(options, grant, pool))
        : releaseCopy(options, grant, pool),
    leftovers: async (owner) => (await sets()).flatMap((set) => leftoverIn(dialect, set, owner) ?? []),
  };
}

export function offersOf(dialect: Dialect, sets: readonly ScalableSet[]): Offer[] {
  return sets
    .flatMap((set) => {
      const { labels = {}, annotations = {} } = set.metadata;
      const type = dialect.typeOf(set);
      if (!type || isDeleting(set) || labels[OWNER_LABEL] || labels[INSTASCALE_CLONE_LABEL]) return [];
      const autoscaled = Object.keys(annotations).some((key) =>
        key.endsWith("cluster-api-autoscaler-node-group-max-size"),
      );
      const managed = autoscaled || "topology.cluster.x-k8s.io/owned" in labels;
      const nodeLabels = annotations["capacity.cluster-autoscaler.kubernetes.io/labels"] ?? "";
      const architecture = /kubernetes\.io\/arch=(\w+)/.exec(nodeLabels)?.[1];
      return { type, architecture, source: keyOf(set), size: sizeOf(set), taints: dialect.taintsOf(set), managed };
    })
    .sort((a, b) => a.source.localeCompare(b.source));
}

function sizeOf({ metadata: { annotations = {} } }: ScalableSet): Size | undefined {
  const newer = (key: string): number | undefined =>
    tryParseQuantity(annotations[`capacity.cluster-autoscaler.kubernetes.io/${key}`] ?? "");
  const older = (key: string): number | undefined => tryParseQuantity(annotations[`machine.openshift.io/${key}`] ?? "");
  const cpu = newer("cpu") ?? older("vCPU");
  const memory = newer("memory") ?? (older("memoryMb") ?? 0) * MiB;
  if (!cpu || !memory) return undefined;
  return { cpu: cpu * UNIT, memory: memory * UNIT, gpus: newer("gpu-count") ?? older("GPU") ?? 0 };
}

function leftoverIn(dialect: Dialect, set: Stored<ScalableSet>, owner: GrantSpec["owner"]): Leftover | undefined {
  const { name, labels = {}, creationTimestamp } = set.metadata;
  const found = { name, source: keyOf(set), type: dialect.typeOf(set) ?? "unknown" };
  // "a-b" in "c" has the same label as "a" in "b-c". A copy that is older than the wrapper is the other one's.
  const isCopy =
    labels[INSTASCALE_CLONE_LABEL] === `${owner.name}-${owner.namespace}` && creationTimestamp >= owner.createdAt;
  if (isCopy && !labels[OWNER_LABEL] && !isDeleting(set))
    return { ...found, strategy: "duplicate", count: set.spec.replicas ?? 1 };
  const count = Number(labels[instaScaleCountLabel(owner)]);
  return Number.isInteger(count) && count > 0 ? { ...found, strategy: "reuse", count } : undefined;
}
