import { QUEUE_NAME_LABEL } from "../../api/kueue.js";
import { RayClusters } from "../../api/ray.js";
import type { KubeClient } from "../../kube/client.js";
import { requireKind } from "../../kube/discovery.js";
import { ApiError, isConflict } from "../../kube/errors.js";
import { isDeleting } from "../../kube/objects.js";
import { InvalidInputError } from "../../support/errors.js";
import { isV1beta2 } from "../wrapped.js";
import { MAX_CLUSTER_NAME, type Plan, planCluster, type Way } from "./manifests.js";
import { findHeld, type Held } from "./observe.js";
import { readOptions } from "./options.js";
import { checkName } from "./shape.js";
import type { RayClusterOptions, RayLaunch } from "./types.js";
import { discoverWay, impliedWay } from "./way.js";

/** CodeFlare's, so that either SDK can update a cluster that the other applied. */
const FIELD_MANAGER = "codeflare-sdk";

export interface WriteMode {
  /** Update the cluster if it exists. */
  readonly update?: boolean;
  readonly force?: boolean | undefined;
  readonly dryRun?: boolean | undefined;
}

/** What would be written, going by the options alone. Without a namespace among them, it names none. */
export function renderCluster(input: unknown): RayLaunch {
  const options = checked(input);
  return planCluster(options, options.namespace, impliedWay(options)).launch;
}

export async function launchCluster(client: KubeClient, input: unknown, mode: WriteMode): Promise<RayLaunch> {
  const options = checked(input);
  const { name, namespace = client.namespace } = options;
  const [held] = await Promise.all([
    findHeld(client, RayClusters, { name, namespace }),
    // A wrapper would be accepted without KubeRay, and could buy machines for nothing.
    requireKind(client, RayClusters),
  ]);
  const current = wayOf(held);
  const holder = held.wrapper ?? held.live;
  if (holder && isDeleting(holder)) {
    const message = `Ray cluster "${name}" is still going down in namespace ${namespace}`;
    throw new ApiError(409, "AlreadyExists", message, "Try again in a moment.");
  }
  if (current && !mode.update) {
    const hint = `Change it with \`slipway ray apply\`, or take it down with: slipway ray down ${name}`;
    throw new ApiError(409, "AlreadyExists", `Ray cluster "${name}" already exists in namespace ${namespace}`, hint);
  }
  const way = await discoverWay(client, namespace, current ? keeping(current, options) : options);
  const plan = planCluster(options, namespace, way);
  const { kind, object, launch } = plan;
  if (!current && (await client.find(kind, object))) {
    throw new ApiError(409, "AlreadyExists", `${kind.kind} "${name}" already exists, and holds something else`);
  }
  if (!held.live) await checkHeld(client, plan);
  // Applied even when new: fields that were set by a create would conflict with the next apply.
  const { force = false, dryRun } = mode;
  await client.apply(kind, object, { fieldManager: FIELD_MANAGER, force, dryRun }).catch((error: unknown) => {
    if (!isConflict(error) || !(error instanceof ApiError)) throw error;
    throw new ApiError(409, error.reason, error.message, "Someone else set those fields. Take them over with --force.");
  });
  return launch;
}

/** A wrapper's content meets the API server only after its machines were bought, so we ask about it first. */
export async function checkHeld(client: KubeClient, { held }: Plan): Promise<void> {
  if (held) await client.create(held.kind, held.object, { dryRun: true });
}

function checked(input: unknown): RayClusterOptions {
  const { name, ...options } = readOptions(input, "cluster options");
  checkName(name, MAX_CLUSTER_NAME);
  return { ...options, name };
}

function wayOf({ wrapper, live }: Held): Way | undefined {
  const holder = wrapper ?? live;
  if (!holder) return undefined;
  const queue = holder.metadata.labels?.[QUEUE_NAME_LABEL];
  return { queue, wrapper: wrapper && (isV1beta2(wrapper) ? "v1beta2" : "v1beta1") };
}

/** A cluster stays what it is, even if the namespace's defaults have changed since. */
function keeping({ wrapper, queue }: Way, options: RayClusterOptions): RayClusterOptions {
  const via = wrapper ? "appwrapper" : queue ? "kueue" : "plain";
  if ((options.via ?? via) !== via) {
    throw new InvalidInputError(`via: "${options.name}" was started via ${via}; take it down to change that`);
  }
  return { ...options, via, localQueue: options.localQueue ?? queue };
}
