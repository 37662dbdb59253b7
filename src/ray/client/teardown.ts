import { RayClusters } from "../../api/ray.js";
import type { KubeClient } from "../../kube/client.js";
import type { Kind } from "../../kube/kind.js";
import { controllerOf, type KubeObject } from "../../kube/objects.js";
import { SlipwayError } from "../../support/errors.js";
import { companionsOf, isV1beta2, kindOfWrapper, type Wrapper } from "../wrapped.js";
import { commandFor } from "./errors.js";
import { findWithWrapper, follow, type Observed, type Ref, type Sources } from "./observe.js";

/** Deletes a cluster or job, and a wrapper that holds nothing else. False if there was none. */
export async function takeDown(client: KubeClient, kind: Kind, ref: Ref, waitOn?: Sources): Promise<boolean> {
  const { live, wrapper } = await findWithWrapper(client, kind, ref);
  refuseIfRayOwns(live);
  if (wrapper) {
    refuseIfShared(wrapper, kind, ref);
    await client.delete(kindOfWrapper(wrapper), wrapper);
  }
  // Delete it ourselves, because the garbage collector notices a new CRD only after half a minute.
  if (live) await client.delete(kind, live);

  const uids = [live, wrapper].flatMap((object) => object?.metadata.uid ?? []);
  const remains = ({ clusters = [], rayJobs = [], wrappers = [] }: Observed): boolean =>
    [...clusters, ...rayJobs, ...wrappers].some(({ metadata }) => uids.includes(metadata.uid ?? ""));
  if (waitOn && uids.length > 0) {
    for await (const observed of follow(client, waitOn)) if (!remains(observed)) break;
  }
  return uids.length > 0;
}

/** Refuses a cluster that a RayJob or RayService owns, since that decides how long the cluster lives. */
export function refuseIfRayOwns(live: KubeObject | undefined): void {
  const owner = live && controllerOf(live);
  if (!live || !owner?.apiVersion.startsWith("ray.io/")) return;
  throw new SlipwayError(`${live.kind} "${live.metadata.name}" belongs to ${owner.kind} "${owner.name}"`, {
    hint: `To end both: kubectl delete ${owner.kind.toLowerCase()} ${owner.name} -n ${live.metadata.namespace}`,
  });
}

/**
 * Refuses if the wrapper holds other work. Deleting only this item would not do: the wrapper would make it again, or
 * fail and delete the rest.
 */
function refuseIfShared(wrapper: Wrapper, kind: Kind, ref: Ref): void {
  const others = companionsOf(wrapper, kind, ref.name);
  if (others.length === 0) return;
  const { name } = wrapper.metadata;
  const mayPause = kind === RayClusters && !isV1beta2(wrapper);
  const hints = [
    ...(mayPause ? [`To stop only this cluster: ${commandFor("ray pause", ref)}`] : []),
    `To delete all of them: kubectl delete appwrapper ${name} -n ${ref.namespace}`,
  ];
  throw new SlipwayError(`${kind.kind} "${ref.name}" shares AppWrapper "${name}" with ${others.join(", ")}`, {
    hint: hints.join("\n"),
  });
}
