import { MachineClaims } from "../../api/machine-claim.js";
import { allow, type PolicyRule } from "../../api/rbac.js";
import { groupOf } from "../../placement/templates.js";
import { groupBy } from "../../support/collections.js";
import { PARTS } from "../parts.js";
import { FINALIZERS } from "./finalizers.js";
import { NUMA_KINDS, possibleObjects } from "./objects.js";

/** What `slipway uninstall` needs. The chart gives it to the Job that runs that command, for as long as it runs. */
export async function uninstallRules(namespace: string): Promise<Record<"cluster" | "namespace", PolicyRule[]>> {
  const objects = await possibleObjects(namespace, Object.keys(PARTS));
  const byName = [...groupBy(objects, ({ kind }) => kind)].map(([kind, all]) =>
    allow(
      ["get", "delete"],
      { group: all.map(groupOf)[0] ?? "", plural: kind.toLowerCase().replace(/s?$/, "s") },
      { names: [...new Set(all.map(({ metadata }) => metadata.name))] },
    ),
  );
  const finalized = FINALIZERS.flatMap(({ versions }) => versions.slice(0, 1));
  return {
    cluster: [...byName, ...finalized.map((kind) => allow(["list", "patch"], kind)), allow(["list"], MachineClaims)],
    namespace: NUMA_KINDS.map((kind) => allow(["list", "delete"], kind)),
  };
}
