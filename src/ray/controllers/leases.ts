// Takes down a cluster whose script has died. The script renews a lease on the cluster, or on its wrapper, while it runs.
import { AppWrappers, AppWrappersV1beta2 } from "../../api/appwrapper.js";
import { RayClusters } from "../../api/ray.js";
import type { Kind } from "../../kube/kind.js";
import { keyOf } from "../../kube/objects.js";
import { type Controller, defineController, type Result, requeueAfter, view } from "../../runtime/index.js";
import { formatDuration, parseDuration } from "../../support/duration.js";
import { ANNOTATIONS, SCOPED_LABEL } from "../conventions.js";

export function leaseControllers(): Controller[] {
  return [RayClusters, AppWrappers, AppWrappersV1beta2].map(controllerFor);
}

function controllerFor(kind: Kind): Controller {
  const Scoped = view(kind, {
    labels: { matchLabels: { [SCOPED_LABEL]: "true" } },
    metadataOnly: true,
    keep: ({ metadata }) => ({ lease: metadata.annotations?.[ANNOTATIONS.lease] }),
  });
  // The client's clock may be wrong, so a lease counts from when we saw it change. After a restart it starts afresh.
  const seen = new Map<string, { lease: string; at: number }>();
  return defineController(Scoped, {
    name: `ray-lease-${kind.plural}-${kind.version}`,
    gone: async (key) => void seen.delete(key),
    async reconcile(object, { client, events }): Promise<Result> {
      const { lease = "" } = object;
      const leaseMs = parseDuration(lease.split(" ")[0] ?? "") ?? 0;
      if (leaseMs <= 0) return;
      const known = seen.get(keyOf(object));
      const at = known?.lease === lease ? known.at : performance.now();
      seen.set(keyOf(object), { lease, at });
      const leftMs = at + leaseMs - performance.now();
      if (leftMs > 0) return requeueAfter(leftMs);

      const live = await client.find(kind, object);
      if (live?.metadata.annotations?.[ANNOTATIONS.lease] !== lease) return;
      await client.delete(kind, live, { resourceVersion: live.metadata.resourceVersion });
      const silence = formatDuration(leaseMs);
      events.warning(live, "LeaseLapsed", `Taken down: the script that started it has been silent for ${silence}.`);
    },
  });
}
