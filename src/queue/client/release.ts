import { AppWrappers, hasFinished } from "../../api/appwrapper.js";
import { REVIEWED_ANNOTATION } from "../../api/labels.js";
import { causeOf } from "../../api/reasons.js";
import type { KubeClient } from "../../kube/client.js";
import { keyOf, type ObjectRef } from "../../kube/objects.js";
import { SlipwayError } from "../../support/errors.js";

/** Any value that is not a signature makes the webhook check the caller and replace it with a signature. */
const REQUEST = "requested";

/** The wrappers whose author has not been checked. They wait, or will wait once the queue takes over from MCAD. */
export async function findUnreviewed(client: KubeClient, namespace: string | undefined): Promise<ObjectRef[]> {
  const unreviewed = (await client.list(AppWrappers, { namespace })).filter(
    (wrapper) =>
      !hasFinished(wrapper) &&
      (causeOf(wrapper)?.reason === "Unreviewed" || !wrapper.metadata.annotations?.[REVIEWED_ANNOTATION]),
  );
  return unreviewed.map(({ metadata }) => metadata);
}

/** Saves a wrapper again as the caller, so that the webhook checks the caller's rights and signs it. */
export async function release(client: KubeClient, ref: ObjectRef): Promise<void> {
  // The value differs each time, because a write that changes nothing is not stored.
  const annotations = { [REVIEWED_ANNOTATION]: `${REQUEST}-${Date.now()}` };
  const { metadata } = await client.patch(AppWrappers, ref, { metadata: { annotations } });
  if (!metadata.annotations?.[REVIEWED_ANNOTATION]?.startsWith(REQUEST)) return;
  throw new SlipwayError(
    `${keyOf(ref)} is not released: you may not create all that it wraps, or the operator is down`,
  );
}
