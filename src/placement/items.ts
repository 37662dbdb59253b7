// The items of a wrapper, each with the name that it is created under.
import type { AppWrapper, GenericItem } from "../api/appwrapper.js";
import { identityOf } from "../api/reasons.js";
import { digest } from "../support/json.js";

/** A `generateName` gets its suffix from the wrapper's uid, so that a create that is repeated makes the same object. */
export function itemsOf(wrapper: Pick<AppWrapper, "spec"> & Partial<AppWrapper>): GenericItem[] {
  return (wrapper.spec.resources.GenericItems ?? []).map((item, index) => {
    const { generictemplate: object } = item;
    const { name, generateName } = object?.metadata ?? {};
    if (!object || name || typeof generateName !== "string" || !generateName) return item;
    const suffix = digest([identityOf({ metadata: {}, ...wrapper }), index], 5);
    const metadata = { ...object.metadata, name: generateName.slice(0, 58) + suffix };
    return { ...item, generictemplate: { ...object, metadata } };
  });
}
