import { type Condition, findCondition, isConditionTrue } from "../kube/conditions.js";
import { defineKind } from "../kube/kind.js";
import { isDeleting, type KubeObject } from "../kube/objects.js";
import type { JsonObject } from "../support/json.js";

export interface KfDefCondition extends Condition {
  lastUpdateTime?: string;
}

export interface KfDefStatus {
  conditions?: KfDefCondition[];
  reposCache?: Array<{ name?: string; localPath: string }>;
}

/** As stored: the CRD requires nothing, so any field may be absent. */
export interface KfDef extends KubeObject {
  spec?: {
    repos?: Array<{ name?: string; uri?: string }>;
    applications?: Array<{
      name?: string;
      kustomizeConfig?: {
        repoRef?: { name?: string; path?: string };
        overlays?: string[];
        parameters?: Array<{ name?: string; value?: string }>;
      };
    }>;
    plugins?: Array<{ kind?: string; spec?: JsonObject }>;
    version?: string;
  };
  status?: KfDefStatus;
}

export const KfDefs = defineKind<KfDef>("kfdef.apps.kubeflow.org/v1", "KfDef", "kfdefs");

/** An empty object that owns what one mesh feature of one KfDef made. It exists once that feature has begun. */
export const OssmResourceTrackers = defineKind(
  "ossm.plugins.kubeflow.org/v1alpha1",
  "OssmResourceTracker",
  "ossmresourcetrackers",
  "Cluster",
);

export const KFDEF_FINALIZER = "kfdef-finalizer.kfdef.apps.kubeflow.org";
/**
 * Finalizer on a KfDef's inventory. If the namespace is deleted, the list of objects outside it must last until they
 * are cleaned up.
 */
export const INVENTORY_FINALIZER = "slipway.dev/inventory";
export const MESH_PLUGIN_KIND = "KfOssmPlugin";
/** Annotation on what a KfDef applied, trackers included. Its value is `instanceOf(kfdef)`. */
export const INSTANCE_ANNOTATION = "kfctl.kubeflow.io/kfdef-instance";
/** Label on a tracker: the name of its feature. */
export const FEATURE_LABEL = "slipway.dev/mesh-feature";

/** The mesh features, in the order in which they run. */
export const MESH_FEATURES = [
  "control-plane-install-managed",
  "control-plane-configure-oauth",
  "shared-config-maps",
  "app-add-namespace-to-service-mesh",
  "app-enable-service-mesh-in-dashboard",
  "app-migrate-data-science-projects",
  "control-plane-setup-external-authorization",
] as const;
export type MeshFeatureName = (typeof MESH_FEATURES)[number];

/** Reasons of `Degraded=True`. */
export type KfDefFailure =
  | "InvalidSpec"
  | "RepoFetchFailed"
  | "RenderFailed"
  | "ApplyFailed"
  | "MissingOperator"
  | "MeshConflict"
  | "MeshNotReady"
  | "PodsNotReady";

export function instanceOf({ metadata }: KubeObject): string {
  return `${metadata.name}.${metadata.namespace}`;
}

export interface KfDefState {
  /** `New` until the operator has looked at it, which it does only if the mesh part is on. */
  readonly phase: "New" | "Pending" | "Degraded" | "Available" | "Deleting";
  readonly reason?: string | undefined;
  /** Unless all is well, it starts with what is held up: `feature NAME: `, `application NAME: ` or `repo NAME: `. */
  readonly message?: string | undefined;
}

export function kfDefState(kfdef: KfDef): KfDefState {
  const conditions = kfdef.status?.conditions;
  const phase = (["Degraded", "Pending", "Available"] as const).find((type) => isConditionTrue(conditions, type));
  const { reason, message } = (phase && findCondition(conditions, phase)) ?? {};
  return { phase: isDeleting(kfdef) ? "Deleting" : (phase ?? "New"), reason, message };
}

/** The features that have begun for a KfDef, in order. If its message names one, that one is not finished. */
export function featuresOf(kfdef: KfDef, trackers: readonly KubeObject[]): MeshFeatureName[] {
  const own = trackers.filter(({ metadata }) => metadata.annotations?.[INSTANCE_ANNOTATION] === instanceOf(kfdef));
  return MESH_FEATURES.filter((feature) => own.some(({ metadata }) => metadata.labels?.[FEATURE_LABEL] === feature));
}
