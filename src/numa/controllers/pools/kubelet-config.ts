import { ConfigMaps } from "../../../api/core.js";
import { type KubeletConfig, KubeletConfigs, type TopologyManagerConfig } from "../../../api/machine-config.js";
import { matchesSelector, requirementsOf } from "../../../kube/selector.js";
import { type CacheReader, view } from "../../../runtime/index.js";
import { parseDocuments } from "../../../support/documents.js";
import type { Pool } from "./resolve.js";

/** A hosted cluster has no KubeletConfigs. HyperShift mirrors each one into a ConfigMap. */
export const HostedKubeletConfigs = view(ConfigMaps, {
  namespace: "openshift-config-managed",
  labels: { matchLabels: { "hypershift.openshift.io/kubeletconfig-config": "true" } },
  keep: ({ metadata, data }) => ({
    pool: metadata.labels?.["hypershift.openshift.io/nodePool"],
    spec: (parseDocuments(data?.config ?? "", `ConfigMap ${metadata.name}`)[0] as KubeletConfig | undefined)?.spec,
  }),
});

/** The pool's topology manager settings. Of several, the newest that names a policy wins, as it does on the nodes. */
export function kubeletConfigOf(
  cache: CacheReader,
  { name, machineConfigPool }: Pool,
): TopologyManagerConfig | undefined {
  const selects = ({ spec }: KubeletConfig): boolean => {
    const selector = spec?.machineConfigPoolSelector ?? {};
    return requirementsOf(selector).length > 0 && matchesSelector(selector, machineConfigPool?.metadata.labels);
  };
  const candidates = machineConfigPool
    ? cache.list(KubeletConfigs).filter(selects)
    : cache.list(HostedKubeletConfigs).filter(({ pool }) => pool === name);
  const age = ({ metadata }: (typeof candidates)[number]): string => `${metadata.creationTimestamp} ${metadata.name}`;
  return [...candidates]
    .sort((a, b) => age(a).localeCompare(age(b)))
    .map(({ spec }) => spec?.kubeletConfig)
    .findLast((config) => config?.topologyManagerPolicy);
}
