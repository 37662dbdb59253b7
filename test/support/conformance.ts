import { join } from "node:path";

const root = process.env.SLIPWAY_CONFORMANCE_DIR;

/** The real CRDs, in a conformance run. */
export const realCrdDirectory = root ? join(root, "crds") : undefined;

/** A path under the samples of a conformance run: `samplePath("ray", "raycluster-default.yaml")`. */
export function samplePath(...segments: string[]): string {
  if (!root) throw new Error("samples exist only in: npm run test:conformance -- DIR");
  return join(root, "samples", ...segments);
}
