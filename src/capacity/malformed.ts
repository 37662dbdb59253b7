import type { KubeObject, Stored } from "../kube/objects.js";
import type { Context } from "../runtime/index.js";
import { InvalidInputError, messageOf } from "../support/errors.js";

/** Objects that have been reported. The cache makes a new one for each change, which is then reported again. */
const reported = new WeakSet<object>();

/**
 * Reads what one object means for machines. If the object is malformed, that is reported and the result is empty, so
 * that other workloads are not affected. Machines that it holds stay, since an owner that exists and is not listed
 * counts as unknown.
 */
export function ifReadable<T>(object: Stored<KubeObject>, { events }: Pick<Context, "events">, read: () => T[]): T[] {
  try {
    return read();
  } catch (error) {
    if (!(error instanceof InvalidInputError || error instanceof TypeError)) throw error;
    if (!reported.has(object))
      events.warning(object, "SetAside", `Slipway leaves it alone, because it cannot be read: ${messageOf(error)}`);
    reported.add(object);
    return [];
  }
}
