import { type AppWrapper, hasFinished } from "../api/appwrapper.js";
import { type Cause, causeOf, type QueueReason } from "../api/reasons.js";
import type { CacheReader, Signatures } from "../runtime/index.js";

export type WrapperSignatures = Signatures<AppWrapper>;

export const UNREVIEWED: Cause = {
  reason: "Unreviewed",
  message: `It was stored while Slipway's webhook was absent, so nobody has checked its author's rights. Save it again, or run "slipway queue release".`,
};

/** The queue gives these reasons before it has checked a wrapper's author, so they are no proof of trust. */
const BEFORE_TRUST: readonly QueueReason[] = ["Unreviewed", "AccessCheckMissing", "DiscoveryFailed"];

function hasRun({ status }: AppWrapper): boolean {
  return Boolean(status?.canrun || status?.controllerfirstdispatchtimestamp);
}

/**
 * Whether it has run, or was queued by a release that wrote no signatures. The status proves it, since only an operator
 * can write one.
 */
export function wasTrusted(wrapper: AppWrapper): boolean {
  const cause = causeOf(wrapper);
  return !hasFinished(wrapper) && (hasRun(wrapper) || (cause !== undefined && !BEFORE_TRUST.includes(cause.reason)));
}

/** Whether its items may be created with the operator's rights: it is signed, or it has run and was never edited. */
export function mayRun(signatures: WrapperSignatures, cache: CacheReader, wrapper: AppWrapper): boolean {
  return (wrapper.metadata.generation === 1 && hasRun(wrapper)) || signatures.verify(cache, wrapper);
}
