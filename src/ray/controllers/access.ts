import { HttpRoutes } from "../../api/gateway.js";
import { type RayCluster, RayClusters } from "../../api/ray.js";
import { Routes } from "../../api/route.js";
import type { KubeObject, Stored } from "../../kube/objects.js";
import {
  type Change,
  type Controller,
  defineController,
  ensure,
  NotOwnedError,
  type ObjectContext,
  type PartEnvironment,
  remove,
  type View,
} from "../../runtime/index.js";
import { isOwnedBy } from "../client/observe.js";
import { ANNOTATIONS, annotationOf } from "../conventions.js";
import { type Exposure, planExposure } from "./exposure.js";
import type { RaySettings } from "./settings.js";
import { ChildHttpRoutes, ChildIngresses, ChildRoutes, isManaged } from "./views.js";

type Cluster = Stored<RayCluster>;
type Context = ObjectContext<RayCluster>;

/** Gives each managed cluster its ways in from outside, and what protects them. */
export function accessController({ settings }: PartEnvironment<RaySettings>): Controller {
  return defineController(RayClusters, {
    name: "ray-access",
    owns: [ChildRoutes, ChildIngresses, ChildHttpRoutes],
    optional: [Routes, HttpRoutes],
    async reconcile(cluster, context) {
      if (!isManaged(cluster, settings())) return;
      const { cache } = context;
      const platform = { routes: cache.serves(Routes), httpRoutes: cache.serves(HttpRoutes) };
      const exposure = planExposure(cluster, settings(), platform);
      await converge(cluster, context, [
        wanted(ChildRoutes, exposure.routes),
        wanted(ChildIngresses, exposure.ingresses),
        wanted(ChildHttpRoutes, exposure.httpRoutes),
      ]);
      await reportExposure(cluster, exposure, context);
    },
  });
}

interface Children {
  readonly view: View;
  readonly objects: readonly KubeObject[];
}

function wanted<T extends KubeObject>(view: View<T>, objects: readonly NoInfer<T>[]): Children {
  return { view, objects };
}

/** Removes first, so that two kinds of exposure never stand at once. An object of someone else's stays as it is. */
async function converge(cluster: Cluster, { cache, apply, log }: Context, all: readonly Children[]): Promise<void> {
  // The CodeFlare operator's objects name the cluster as their owner, but not always as their controller.
  const adopt = (existing: KubeObject): boolean => isOwnedBy(existing, cluster);
  const removals = all.flatMap(({ view, objects }) =>
    cache
      .ownedBy(cluster, view)
      .filter((child) => !objects.some(({ metadata }) => metadata.name === child.metadata.name))
      .map((child) => remove(view, child)),
  );
  const changes: Change[] = all.flatMap(({ view, objects }) =>
    objects.map((object) => ensure(view, object, { adopt })),
  );
  for (const change of [...removals, ...changes]) {
    await apply([change]).catch((error: unknown) => {
      if (!(error instanceof NotOwnedError)) throw error;
      log.debug({ error }, "left an object as it is");
    });
  }
}

/** KubeRay owns the status, so the outcome goes in an annotation, where a waiting client reads it. */
async function reportExposure(cluster: Cluster, { dashboard }: Exposure, { client, events }: Context): Promise<void> {
  const outcome = typeof dashboard === "string" ? dashboard : `None: ${dashboard.message}`;
  if (annotationOf(cluster, "exposure") === outcome) return;
  const annotations = { [ANNOTATIONS.exposure]: outcome };
  await client.patch(RayClusters, cluster, { metadata: { uid: cluster.metadata.uid, annotations } });
  if (typeof dashboard !== "string")
    events.warning(cluster, dashboard.reason, `The dashboard is not exposed: ${dashboard.message}`);
}
