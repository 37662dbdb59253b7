import { ConfigMaps, Secrets } from "../../api/core.js";
import { Accounts, resolveReference } from "../../api/nim.js";
import { DataScienceClusterVersions, DscInitializationVersions } from "../../api/open-data-hub.js";
import { Templates } from "../../api/template.js";
import type { Kind } from "../../kube/kind.js";
import { type KubeObject, keyOf } from "../../kube/objects.js";
import { index, type View, view } from "../../runtime/index.js";

/**
 * Any Secret or ConfigMap may matter to an Account, since they need no label. These views only tell that one has
 * changed: no data is sent or kept, and the few that matter are read live.
 */
function changesOf<T extends KubeObject>(kind: Kind<T>): View<T> {
  const changes: View = view(kind, {
    metadataOnly: true,
    // Pages are small because metadata includes annotations, and kubectl's holds a copy of the whole object.
    pageSize: 100,
    keep: ({ metadata: { resourceVersion, ownerReferences } }) => ({
      revision: resourceVersion,
      metadata: ownerReferences?.some((owner) => owner.kind === Accounts.kind) ? { ownerReferences } : undefined,
    }),
  });
  return changes as View<T>;
}

export const SecretChanges = changesOf(Secrets);
export const ConfigMapChanges = changesOf(ConfigMaps);
export const TemplateChanges = changesOf(Templates);

export const AirGapSwitches = DataScienceClusterVersions.map((kind) =>
  view(kind, { keep: ({ spec }) => ({ airGapped: spec?.components?.kserve?.nim?.airGapped === true }) }),
);

export const ApplicationNamespaces = DscInitializationVersions.map((kind) =>
  view(kind, { keep: ({ spec }) => ({ applicationsNamespace: spec?.applicationsNamespace }) }),
);

export const accountsByKeySecret = index(Accounts, (account) => {
  const secret = resolveReference(account, account.spec?.apiKeySecret);
  return [secret && keyOf(secret)];
});

export const accountsByModelList = index(Accounts, (account) => {
  const list = resolveReference(account, account.spec?.modelListConfig);
  return [list && keyOf(list)];
});

export const accountsByName = index(Accounts, ({ metadata }) => [metadata.name]);
