import type { MachineClaim } from "../../api/machine-claim.js";
import { extendedResources, withoutZeros } from "../../placement/amounts.js";
import type { CacheReader } from "../../runtime/index.js";
import type { Source } from "../backends/backend.js";
import { type NodeShape, offerKey } from "../plan/snapshot.js";
import { EmptyZonesView, NodeView } from "../views.js";

/** The last real Node of each source. A restart forgets those that are gone, which only makes a prediction coarser. */
export class Samples {
  #bySource = new Map<string, NodeShape>();

  /** Looks at the Nodes that exist now, and forgets sources that have changed or gone. */
  refresh(sources: readonly Source[], claims: readonly MachineClaim[], cache: CacheReader): void {
    const bought = new Map<string, string[]>();
    for (const { spec, status } of claims) {
      const nodes = (status?.machines ?? []).flatMap(({ node }) => node ?? []);
      bought.set(keyOf(spec.offer), [...(bought.get(keyOf(spec.offer)) ?? []), ...nodes]);
    }
    const next = new Map<string, NodeShape>();
    for (const source of sources) {
      const key = keyOf(source);
      const names = [...(bought.get(key) ?? []), ...(source.nodes ?? [])];
      const ready = names.flatMap((name) => cache.get(NodeView, name) ?? []).filter((node) => node.ready);
      // A Node whose GPUs have not appeared yet must not replace an earlier sample that showed them.
      const candidates = [...ready, this.#bySource.get(key)].flatMap((node) => node ?? []);
      const [best] = candidates.sort((a, b) => devicesOf(b) - devicesOf(a));
      const [topology = this.#bySource.get(key)?.topology] = cache.serves(EmptyZonesView)
        ? names.flatMap((name) => cache.get(EmptyZonesView, name)?.topology ?? [])
        : [];
      if (best) next.set(key, best.topology === topology ? best : { ...best, topology });
    }
    this.#bySource = next;
  }

  of(source: Source): NodeShape | undefined {
    return this.#bySource.get(keyOf(source));
  }
}

function keyOf(source: Pick<Source, "source" | "type" | "revision">): string {
  return `${offerKey(source)} ${source.revision}`;
}

function devicesOf({ allocatable }: NodeShape): number {
  return extendedResources(withoutZeros(allocatable)).length;
}
