import type { Part } from "../runtime/part.js";

/** Each part's code is loaded only if it is on. */
export const PARTS: Readonly<Record<string, { readonly onByDefault: boolean; load(): Promise<{ part: Part }> }>> = {
  queue: { onByDefault: true, load: () => import("../queue/part.js") },
  capacity: { onByDefault: true, load: () => import("../capacity/part.js") },
  ray: { onByDefault: true, load: () => import("../ray/part.js") },
  nim: { onByDefault: true, load: () => import("../nim/part.js") },
  numa: { onByDefault: true, load: () => import("../numa/part.js") },
  mesh: { onByDefault: false, load: () => import("../mesh/part.js") },
};
