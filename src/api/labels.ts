// Labels and annotations that more than one layer reads. Once released, a name and its meaning never change.

/** Annotation: a digest of what the operator last applied, by which it skips a write that would change nothing. */
export const APPLIED_ANNOTATION = "slipway.dev/applied";

/** Annotation: the signed mark of the webhook that checked an object's author. Any other value asks for a new check. */
export const REVIEWED_ANNOTATION = "slipway.dev/reviewed";
