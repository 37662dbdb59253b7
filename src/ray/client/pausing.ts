import { RayClusters } from "../../api/ray.js";
import type { KubeClient } from "../../kube/client.js";
import { SlipwayError } from "../../support/errors.js";
import { pausableOf, pauseOf, setPaused } from "../pause.js";
import { companionsOf, isV1beta2 } from "../wrapped.js";
import { commandFor, RayClusterError } from "./errors.js";
import { findWithWrapper, type Ref } from "./observe.js";
import { describeCluster } from "./status.js";
import { refuseIfRayOwns } from "./teardown.js";

/** False if it was in that state already. */
export async function pauseOrResume(client: KubeClient, ref: Ref, wanted: "pause" | "resume"): Promise<boolean> {
  const { live, wrapper } = await findWithWrapper(client, RayClusters, ref);
  if (!live && !wrapper) throw new RayClusterError(describeCluster({}, ref));
  refuseIfRayOwns(live);
  const pausable = pausableOf(live, wrapper);
  const isPaused = pauseOf(pausable) !== undefined;
  if (wanted === "resume") {
    const isSuspended = isPaused || (pausable && !pausable.byKueue && pausable.object.spec.suspend === true);
    if (pausable && isSuspended) await setPaused(client, pausable, undefined);
    return Boolean(isSuspended);
  }
  if (!pausable) {
    const hint = `To withdraw it: ${commandFor("ray down", ref)}`;
    throw new SlipwayError(`Ray cluster "${ref.name}" has not started, so it cannot be paused`, { hint });
  }
  const others = wrapper && isV1beta2(wrapper) ? companionsOf(wrapper, RayClusters, ref.name) : [];
  if (others.length > 0) {
    throw new SlipwayError(`pausing Ray cluster "${ref.name}" would make its AppWrapper delete ${others.join(", ")}`);
  }
  if (!isPaused) await setPaused(client, pausable, "Requested");
  return !isPaused;
}
