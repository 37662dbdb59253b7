import type { CustomResourceDefinition } from "../../api/crd.js";
import type { Controller } from "../../runtime/index.js";
import type { JsonObject } from "../../support/json.js";
import type { ControlPlane } from "../control-plane/control-plane.js";
import type { Teardown } from "../teardown.js";

export const PLATFORMS = ["openshift", "hypershift", "kubernetes", "karpenter"] as const;
export type Platform = (typeof PLATFORMS)[number];

export function isOpenShift(platform: Platform): boolean {
  return platform === "openshift" || platform === "hypershift";
}

/** The controllers that can be left out, for real ones to take their place. The cloud and the kubelets always stay. */
export const REPLACEABLE = [
  "kuberay",
  "machineset",
  "cluster-api",
  "karpenter",
  "autoscaler",
  "kueue",
  "kserve",
] as const;
export type Replaceable = (typeof REPLACEABLE)[number];

export interface StandInEnvironment {
  readonly plane: ControlPlane;
  readonly platform: Platform;
  readonly without: readonly Replaceable[];
  /** Path of the `ray` program, if real Ray is to run. */
  readonly ray: string | undefined;
  /** Path of `kustomize`, if it could be had. */
  readonly kustomize: string | undefined;
  readonly teardown: Teardown;
  /** Runs every stand-in's keys again, after a control has changed. */
  resync(): void;
}

/** Plays something that a real cluster has. Its other public members are the controls that tests use. */
export interface StandIn {
  /** The name under which all of its controllers can be left out. Its CRDs and objects stay. */
  readonly replaceable?: Replaceable;
  readonly crds?: readonly CustomResourceDefinition[];
  /** Creates its objects and servers, once the CRDs are served. */
  start?(): Promise<void>;
  controllers?(): Controller[];
  /** Settings that point the operator at it. Asked after `start`. */
  operatorSettings?(): JsonObject;
  /** Puts its controls back, for the next suite. */
  reset?(): void;
}
