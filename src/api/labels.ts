// Labels and annotations that more than one layer reads. Once released, a name and its meaning never change.

/** Annotation: a digest of what the operator last applied, by which it skips a write that would change nothing. */
export const APPLIED_ANNOTATION = "slipway.dev/applied";
