import type { KubeClient } from "../../kube/client.js";
import type { Kind } from "../../kube/kind.js";
import { controllerOf } from "../../kube/objects.js";
import { SlipwayError } from "../../support/errors.js";
import { kindOfWrapper } from "../wrapped.js";
import { findHeld, follow, type Observed, type Ref, type Sources } from "./observe.js";

/** Deletes a cluster or job, or the wrapper that holds it. False if there was none. */
export async function takeDown(client: KubeClient, kind: Kind, ref: Ref, waitOn?: Sources): Promise<boolean> {
  const { live, wrapper } = await findHeld(client, kind, ref);
  const owner = live && !wrapper ? controllerOf(live) : undefined;
  if (owner?.apiVersion.startsWith("ray.io/")) {
    throw new SlipwayError(`${kind.kind} "${ref.name}" belongs to ${owner.kind} "${owner.name}"`, {
      hint: `Delete that instead: kubectl delete ${owner.kind.toLowerCase()} ${owner.name}`,
    });
  }
  if (wrapper) await client.delete(kindOfWrapper(wrapper), wrapper);
  // The garbage collector would follow, but it notices a new CRD only after half a minute.
  if (live) await client.delete(kind, live);

  const uids = [live, wrapper].flatMap((object) => object?.metadata.uid ?? []);
  const remains = ({ clusters = [], rayJobs = [], wrappers = [] }: Observed): boolean =>
    [...clusters, ...rayJobs, ...wrappers].some(({ metadata }) => uids.includes(metadata.uid ?? ""));
  if (waitOn && uids.length > 0) {
    for await (const observed of follow(client, waitOn)) if (!remains(observed)) break;
  }
  return uids.length > 0;
}
