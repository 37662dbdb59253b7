// Works out the state of a dispatched wrapper's work from the status of each of its items.
import type { AppWrapper, GenericItem } from "../../api/appwrapper.js";
import { isTearingDown } from "../../api/reasons.js";
import { ifVisible } from "../../kube/errors.js";
import type { Manifest, Stored } from "../../kube/objects.js";
import {
  DELETED,
  haveItemsExisted,
  type ItemState,
  isItemOf,
  stateOf,
  viewOfItem,
  watchedState,
} from "../../placement/item-state.js";
import { itemsOf } from "../../placement/items.js";
import { isKubeflowJob, templatesOf } from "../../placement/templates.js";
import type { CacheReader } from "../../runtime/index.js";
import { sum } from "../../support/collections.js";
import { InvalidInputError } from "../../support/errors.js";
import { titleOf } from "../allow-list.js";
import type { ItemAccess } from "./items.js";

export interface Work {
  /** Every item with a `completionstatus`, and every RayJob, has ended, and there is at least one. */
  readonly finished: boolean;
  /** Every item that makes pods has ended, and there is at least one. */
  readonly exhausted: boolean;
  /** Some item has ended well. */
  readonly succeeded: boolean;
  /** Some item still wants pods, whether or not it has made them yet. */
  readonly wantsPods?: boolean;
  /** Names the first item that has failed, and its cause. */
  readonly failure?: string | undefined;
  /** How many pods the items want now. It is set only if that is fewer than the wrapper's templates say. */
  readonly scaledTo?: number | undefined;
}

export interface SeenItem {
  readonly item: GenericItem;
  /** Undefined if it is not known. */
  readonly state: ItemState | undefined;
}

/** Reads the state of the items. In the result, `polled` is true if no watch will announce the next change. */
export async function observeWork(
  { client, kinds, cache }: ItemAccess & { cache: CacheReader },
  wrapper: Stored<AppWrapper>,
): Promise<{ work: Work; polled: boolean }> {
  if (isTearingDown(wrapper)) return { work: workOf([]), polled: false };
  let polled = false;
  const read = async (item: GenericItem, object: Manifest): Promise<ItemState | undefined> => {
    const watched = viewOfItem(cache, object);
    const cached = watchedState(cache, wrapper, object);
    // The watch selects by a label, so an item that has only lost the label looks deleted. That is confirmed by a live
    // read.
    if (watched ? cached !== DELETED : !isDecisive(item) && !isKubeflowJob(object)) return cached;
    const kind = await kinds.find(client, object);
    const target = { name: object.metadata.name, namespace: wrapper.metadata.namespace };
    const live = kind?.namespaced ? await ifVisible(client.get(kind, target)) : undefined;
    if (live && isItemOf(live, wrapper)) {
      polled = true;
      return stateOf({ ...live, apiVersion: object.apiVersion, kind: object.kind });
    }
    polled ||= !haveItemsExisted(wrapper);
    return haveItemsExisted(wrapper) ? DELETED : undefined;
  };
  const seen: SeenItem[] = [];
  for (const item of itemsOf(wrapper)) {
    if (item.generictemplate?.metadata) seen.push({ item, state: await read(item, item.generictemplate) });
  }
  return { work: workOf(seen), polled };
}

export function workOf(seen: readonly SeenItem[]): Work {
  const reached = ({ item, state }: SeenItem): boolean =>
    finishingTypes(item).some((type) => state?.reached.includes(type));
  const hasEnded = (one: SeenItem): boolean => one.state?.ending !== undefined || reached(one);
  const hasFailed = ({ item, state }: SeenItem): boolean =>
    state?.ending === "Failed" ||
    (finishingTypes(item).includes("failed") && state?.reached.includes("failed") === true);
  const allEnded = (some: readonly SeenItem[]): boolean => some.length > 0 && some.every(hasEnded);
  const makers = seen.filter(
    ({ item }) => podsIn(item) !== undefined || item.custompodresources?.length || isDecisive(item),
  );
  const failed = seen.find(hasFailed);
  const title = failed?.item.generictemplate && titleOf(failed.item.generictemplate);
  const sizes = makers.map(({ state }) => state?.sizes && sum(state.sizes));
  const now = sizes.includes(undefined) ? undefined : sum(sizes as number[]);
  return {
    finished: allEnded(seen.filter(({ item }) => isDecisive(item))),
    exhausted: allEnded(makers),
    succeeded: seen.some((one) => !hasFailed(one) && (one.state?.ending === "Succeeded" || reached(one))),
    wantsPods: makers.some(({ state }) => sum(state?.sizes ?? []) > 0),
    failure: failed && `${title} has failed${failed.state?.failure ? `: ${failed.state.failure}` : "."}`,
    scaledTo: now !== undefined && now < sum(makers.map(({ item }) => podsIn(item) ?? 0)) ? now : undefined,
  };
}

/** Whether the wrapper can finish only after this item has. */
function isDecisive(item: GenericItem): boolean {
  return item.generictemplate?.kind === "RayJob" || finishingTypes(item).length > 0;
}

function finishingTypes({ completionstatus = "" }: GenericItem): string[] {
  return completionstatus.split(",").flatMap((type) => type.trim().toLowerCase() || []);
}

/** Undefined for an item that has no pod template. */
function podsIn({ generictemplate }: GenericItem): number | undefined {
  try {
    const sites = generictemplate ? templatesOf(generictemplate) : [];
    return sites.length > 0 ? sum(sites.map(({ count }) => count)) : undefined;
  } catch (error) {
    // MCAD may have dispatched a malformed item that Slipway would have refused.
    if (error instanceof InvalidInputError) return undefined;
    throw error;
  }
}
