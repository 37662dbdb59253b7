// Kueue stops a job only when its Workload is deactivated, which users may not do. So we do it for a paused cluster or RayJob.
import { AppWrappersV1beta2 } from "../../api/appwrapper.js";
import { KueueV1beta1, KueueV1beta2, type Workload } from "../../api/kueue.js";
import { RayClusters, RayJobs } from "../../api/ray.js";
import type { Kind } from "../../kube/kind.js";
import { controllerOf, type KubeObject } from "../../kube/objects.js";
import { type Controller, defineController, type Trigger, type View, view, watch } from "../../runtime/index.js";
import { ANNOTATIONS } from "../conventions.js";

const pausedMark = ({ metadata }: KubeObject): Record<string, string> | undefined =>
  metadata.annotations?.[ANNOTATIONS.paused] ? { [ANNOTATIONS.paused]: "true" } : undefined;
const onlyPaused = (kind: Kind): View => view(kind, { keep: (object) => pausedMark(object) && {} });

const PAUSED: Readonly<Record<string, View>> = {
  [RayClusters.kind]: onlyPaused(RayClusters),
  [RayJobs.kind]: onlyPaused(RayJobs),
  [AppWrappersV1beta2.kind]: onlyPaused(AppWrappersV1beta2),
};

/** One for each version of Kueue's API. Only one is awake. */
export function kueuePauseControllers(): Controller[] {
  return [controllerFor(KueueV1beta2.Workloads, []), controllerFor(KueueV1beta1.Workloads, [KueueV1beta2.Workloads])];
}

function controllerFor(kind: Kind<Workload>, unless: readonly Kind[]): Controller {
  const Workloads = view(kind, {
    keep(workload) {
      const owner = controllerOf(workload);
      if (!owner || !PAUSED[owner.kind]) return undefined;
      const metadata = { ownerReferences: [owner], annotations: pausedMark(workload) };
      return { metadata, active: workload.spec.active !== false };
    },
  });
  const ofOwner = (owners: View): Trigger => watch(owners, (owner, cache) => cache.ownedBy(owner, Workloads));
  return defineController(Workloads, {
    name: `ray-pause-${kind.version}`,
    watches: Object.values(PAUSED).map(ofOwner),
    optional: [AppWrappersV1beta2, RayJobs],
    unless,
    async reconcile(workload, { cache, client }): Promise<undefined> {
      const { uid, namespace } = workload.metadata;
      const owner = controllerOf(workload);
      const owners = PAUSED[owner?.kind ?? ""];
      if (!owner || !owners) return;
      const isPaused = cache.get(owners, { name: owner.name, namespace })?.metadata.uid === owner.uid;
      // We resume only a Workload that has our annotation, and never one that Kueue or an admin has deactivated.
      if (isPaused ? !workload.active : !pausedMark(workload)) return;
      const annotations = { [ANNOTATIONS.paused]: isPaused ? "true" : null };
      await client.patch(kind, workload, { metadata: { uid, annotations }, spec: { active: !isPaused } });
    },
  });
}
