import type * as z from "zod";
import type { CustomResourceDefinition } from "../api/crd.js";
import type { PolicyRule } from "../api/rbac.js";
import type { Manifest } from "../kube/objects.js";
import type { Controller } from "./controller/types.js";
import type { Webhook } from "./webhook/define.js";

export interface PartEnvironment<Settings> {
  /** The operator's own namespace. */
  readonly namespace: string;
  /** The part's settings as they are now. Ask on every run: they reload, and all keys then run again. */
  settings(): Settings;
}

/** What a part needs in the cluster. The chart, `slipway manifests`, the sandbox and `doctor` all read this. */
export interface Installation {
  /** Installed if absent. One that another project also ships is never overwritten. */
  readonly crds?: ReadonlyArray<CustomResourceDefinition & Manifest>;
  /** The operator's rights in the whole cluster. */
  readonly rules: readonly PolicyRule[];
  /** The operator's rights in its own namespace. */
  readonly ownNamespaceRules?: readonly PolicyRule[];
  /** What the part's users need in their namespace. Aggregated to `edit`, `admin` and `slipway-user`. */
  readonly userRules?: readonly PolicyRule[];
  /** Aggregated to `view`. */
  readonly viewerRules?: readonly PolicyRule[];
  /** Anything else to install, such as a node agent's account. */
  readonly objects?: readonly Manifest[];
}

/** One job of the operator, which an admin turns on or off. These functions only describe: they do no I/O. */
export interface Part<Settings = unknown> {
  readonly name: string;
  /** Its block in the settings file, under its name. Make it with `section`. */
  readonly settings: z.ZodType<Settings>;
  /** It gets a Deployment and ServiceAccount of its own, because its rights are too wide to share. */
  readonly isolated?: boolean;
  /** Its controllers do not sleep while the operator that it replaces runs. They heed `context.predecessor` instead. */
  readonly besidePredecessor?: boolean;
  install(environment: PartEnvironment<Settings>): Installation;
  controllers(environment: PartEnvironment<Settings>): Controller[];
  webhooks?(environment: PartEnvironment<Settings>): Webhook[];
}
