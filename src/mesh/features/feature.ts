import type { MeshFeatureName } from "../../api/kfdef.js";
import type { Cluster } from "../apply/cluster.js";
import type { Mesh } from "./mesh.js";
import type { Step } from "./steps.js";

/** Throws `Waiting` or `Failure` unless its condition holds. */
export type Check = (mesh: Mesh, cluster: Cluster) => Promise<void>;
export type Steps = (mesh: Mesh) => Step[] | Promise<Step[]>;

export interface Feature {
  readonly name: MeshFeatureName;
  /** Default: always. */
  readonly enabled?: (mesh: Mesh) => boolean;
  readonly preconditions?: readonly Check[];
  readonly resources: readonly Steps[];
  readonly postconditions?: readonly Check[];
}

export async function stepsOf({ resources }: Feature, mesh: Mesh): Promise<Step[]> {
  const steps: Step[] = [];
  for (const resource of resources) steps.push(...(await resource(mesh)));
  return steps;
}
