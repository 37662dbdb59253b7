// What the CLI uses to show what a KfDef would do. It is worked out by the controller's own functions.
export { type Difference, diffKfDef } from "./client/diff.js";
export { loadKfDef, loadMeshSettings } from "./client/input.js";
export { type Assumptions, renderKfDef } from "./client/render.js";
