import { defineKind } from "../kube/kind.js";
import type { KubeObject } from "../kube/objects.js";

export interface Subscription extends KubeObject {
  status?: { installedCSV?: string; currentCSV?: string };
}

export const Subscriptions = defineKind<Subscription>("operators.coreos.com/v1alpha1", "Subscription", "subscriptions");
export const ClusterServiceVersions = defineKind(
  Subscriptions.apiVersion,
  "ClusterServiceVersion",
  "clusterserviceversions",
);
