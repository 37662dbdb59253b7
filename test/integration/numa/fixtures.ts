import { afterEach, expect } from "vitest";
import { ConfigMaps } from "../../../src/api/core.js";
import { KubeletConfigs, MachineConfigPools, MachineConfigs } from "../../../src/api/machine-config.js";
import { NumaResourcesOperators, NumaResourcesSchedulers } from "../../../src/api/numa.js";
import { DaemonSets, Deployments } from "../../../src/api/workloads.js";
import { parseDocuments } from "../../../src/support/documents.js";
import type { TestSandbox } from "../../support/index.js";

export const namespace = "slipway-system";
export const singleton = { name: "numaresourcesoperator" };

/** Helpers for the one NUMAResourcesOperator. All that a test made is removed after it. */
export function numaAdmin(box: TestSandbox) {
  afterEach(async () => {
    box.kubelets.reset();
    const ofOpenShift =
      box.sandbox.platform === "openshift" ? [KubeletConfigs, MachineConfigs, MachineConfigPools] : [];
    for (const kind of [
      NumaResourcesOperators,
      NumaResourcesSchedulers,
      ...ofOpenShift,
      DaemonSets,
      Deployments,
      ConfigMaps,
    ]) {
      const objects = await box.admin.list(kind, { namespace });
      for (const object of objects) if (object.metadata.name !== "worker") await box.admin.delete(kind, object);
    }
  });
  const inPool = (pool) => ({ name: `numaresourcesoperator-${pool}`, namespace });
  const resource = () => box.admin.get(NumaResourcesOperators, singleton);
  /** The state that is True for the current generation, as `Type: Reason`. */
  const state = async () => {
    const { metadata, status } = await resource();
    const found = status?.conditions.find(
      (c) => c.status === "True" && c.observedGeneration === metadata.generation && /Avail|Prog|Degr/.test(c.type),
    );
    return found && `${found.type}: ${found.reason}`;
  };
  return {
    resource,
    state,
    inPool,
    set: (spec, annotations?) =>
      box.admin.apply(NumaResourcesOperators, { metadata: { ...singleton, annotations }, spec }),
    status: async () => (await resource()).status,
    available: () => expect.poll(state).toBe("Available: Available"),
    daemonSet: (pool) => box.admin.find(DaemonSets, inPool(pool)),
    pools: async () =>
      (await box.admin.list(DaemonSets, { namespace })).map(({ metadata }) =>
        metadata.name.replace("numaresourcesoperator-", ""),
      ),
    config: async (pool) =>
      parseDocuments((await box.admin.find(ConfigMaps, inPool(pool)))?.data["config.yaml"] ?? "", "config")[0],
    addPool: (name, spec = {}) =>
      box.admin.create(MachineConfigPools, {
        metadata: { name, labels: { tuned: "yes" } },
        spec: { nodeSelector: { matchLabels: { pool: name } }, ...spec },
      }),
  };
}
