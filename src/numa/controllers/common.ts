// What the exporter's controller and the scheduler's share.

import { ClusterVersions, Infrastructures } from "../../api/openshift.js";
import type { PodSpec } from "../../api/pod.js";
import type { KubeClient } from "../../kube/client.js";
import type { Condition, ConditionUpdate } from "../../kube/conditions.js";
import { defineKind, type Kind } from "../../kube/kind.js";
import type { KubeObject, Stored } from "../../kube/objects.js";
import { type CacheReader, view, withReport, writeStatus } from "../../runtime/index.js";
import type { NumaSettings } from "../settings.js";

export type Platform = Exclude<NumaSettings["platform"], "auto">;

const VersionView = view(ClusterVersions, { keep: () => ({}) });
const InfrastructureView = view(Infrastructures, {
  keep: ({ status }) => ({ hosted: status?.controlPlaneTopology === "External" }),
});
export const PLATFORM_VIEWS = [VersionView, InfrastructureView];

export function platformOf(cache: CacheReader, { platform }: NumaSettings): Platform {
  if (platform !== "auto") return platform;
  if (cache.list(VersionView).length === 0) return "kubernetes";
  return cache.get(InfrastructureView, "cluster")?.hosted ? "hypershift" : "openshift";
}

export function isPaused({ metadata }: KubeObject): boolean {
  return metadata.annotations?.["config.numa-operator.openshift.io/pause-reconciliation"] === "enabled";
}

export function pullSecretsOf({ imagePullSecrets }: NumaSettings): PodSpec["imagePullSecrets"] {
  return imagePullSecrets.length > 0 ? imagePullSecrets.map((name) => ({ name })) : undefined;
}

export function verbosityFlag(logLevel = ""): string {
  return `-v=${{ Debug: 4, Trace: 6, TraceAll: 8 }[logLevel] ?? 2}`;
}

export interface State {
  readonly type: "Available" | "Progressing" | "Degraded";
  readonly reason?: string;
  readonly message?: string;
}

export function degraded(reason: string, message: string): State {
  return { type: "Degraded", reason, message };
}

/** The four conditions, of which one state is True. */
export function conditionsOf(state: State): ConditionUpdate[] {
  return ["Available", "Upgradeable", "Progressing", "Degraded"].map((type) => {
    if (type === state.type) return { type, status: "True", reason: state.reason ?? type, message: state.message };
    return { type, status: type === "Upgradeable" && state.type === "Available" ? "True" : "False", reason: type };
  });
}

type Reported = KubeObject & { status?: { conditions?: Condition[] } };

/**
 * Reports that an object has the wrong name. The v1 schema would refuse even a status for it, so this writes through
 * v1alpha1.
 */
export async function reportWrongName(
  client: KubeClient,
  kind: Kind,
  object: Stored<Reported>,
  state: State,
): Promise<void> {
  const older = defineKind<Reported>(`${kind.group}/v1alpha1`, kind.kind, kind.plural, "Cluster");
  await writeStatus(
    client,
    older,
    object,
    withReport(object, { conditions: conditionsOf(state) }, object.metadata.generation),
  );
}
