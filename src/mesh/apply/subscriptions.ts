import { ClusterServiceVersions, type Subscription, Subscriptions } from "../../api/olm.js";
import type { KubeObject, Stored } from "../../kube/objects.js";
import type { Cluster } from "./cluster.js";

const versionsOf = ({ status }: Subscription): string[] =>
  [status?.installedCSV, status?.currentCSV].flatMap((name) => name || []);

/** OLM leaves the operator running when its Subscription goes, so its ClusterServiceVersion is deleted too. */
export async function unsubscribe(cluster: Cluster, subscription: Stored<Subscription>): Promise<void> {
  const { client } = cluster;
  const { name, namespace, uid } = subscription.metadata;
  const others = (await client.list(Subscriptions, { namespace })).filter(({ metadata }) => metadata.uid !== uid);
  const shared = others.flatMap(versionsOf);
  const owner = { apiVersion: Subscriptions.apiVersion, kind: Subscriptions.kind, name, uid };
  const versions: KubeObject[] = [];
  for (const version of new Set(versionsOf(subscription).filter((candidate) => !shared.includes(candidate)))) {
    const live = await cluster.find(ClusterServiceVersions, { name: version, namespace });
    if (!live) continue;
    // The Subscription must go first, or OLM installs the operator again. The owner reference lets the garbage
    // collector finish if we crash in between.
    const ownerReferences = [...(live.metadata.ownerReferences ?? []).filter((other) => other.uid !== uid), owner];
    const metadata = { resourceVersion: live.metadata.resourceVersion, ownerReferences };
    versions.push(await client.patch(ClusterServiceVersions, live, { metadata }));
  }
  await client.delete(Subscriptions, subscription);
  for (const version of versions) await client.delete(ClusterServiceVersions, version);
}
