import { type RayCluster, RayClusters } from "../../api/ray.js";
import { Routes } from "../../api/route.js";
import { serves } from "../../kube/discovery.js";
import { admit, admitAs, defineWebhook, type PartEnvironment, type Webhook } from "../../runtime/index.js";
import { parseDuration } from "../../support/duration.js";
import { InvalidInputError } from "../../support/errors.js";
import {
  ANNOTATIONS,
  annotationOf,
  dashboardAuthOf,
  hasTemplates,
  MANAGED_LABEL,
  PREPARED_BY_SLIPWAY,
  usesTls,
} from "../conventions.js";
import { tenantIngresses } from "./exposure.js";
import { addOAuthProxy } from "./oauth.js";
import type { RaySettings } from "./settings.js";
import { addTls, hasCertStep } from "./tls.js";
import { isManaged } from "./views.js";

export function clusterWebhook({ settings }: PartEnvironment<RaySettings>): Webhook {
  const selection = settings().manageAll
    ? { operator: "NotIn", values: ["false"] }
    : { operator: "In", values: ["true"] };
  return defineWebhook(RayClusters, {
    type: "mutating",
    name: "rayclusters.ray.slipway.dev",
    path: "/mutate-rayclusters",
    operations: ["CREATE", "UPDATE"],
    coversOwnNamespace: true,
    objectSelector: { matchExpressions: [{ key: MANAGED_LABEL, ...selection }] },
    // Scaling, suspending and removing finalizers go on while the operator is down.
    matchConditions: [{ name: "pods-change", expression: PODS_CHANGE }],
    async review({ object, oldObject, namespace }, { client }) {
      if (!isManaged(object, settings()) || !hasTemplates(object)) return admit();
      const mayUseOAuth = settings().rayDashboardOAuthEnabled && (await serves(client, Routes));
      const cluster = { ...object, metadata: { ...object.metadata, namespace } };
      return admitAs(
        oldObject ? keepPrepared(cluster, oldObject, settings()) : prepare(cluster, settings(), mayUseOAuth),
      );
    },
  });
}

const workerTemplates = (root: string): string =>
  `(has(${root}.spec.workerGroupSpecs) ? ${root}.spec.workerGroupSpecs.map(g, g.template) : [])`;
const autoscaler = (root: string): string => `${root}.spec.?enableInTreeAutoscaling.orValue(false)`;

const PODS_CHANGE = [
  "request.operation == 'CREATE'",
  "object.spec.headGroupSpec != oldObject.spec.headGroupSpec",
  `${workerTemplates("object")} != ${workerTemplates("oldObject")}`,
  `${autoscaler("object")} != ${autoscaler("oldObject")}`,
].join(" || ");

/** A new cluster, with the pod parts that its protection needs. */
export function prepare(original: RayCluster, settings: RaySettings, mayUseOAuth: boolean): RayCluster {
  check(original, settings);
  const asked = annotationOf(original, "auth");
  if (asked === "oauth" && !mayUseOAuth) {
    throw new InvalidInputError(
      "the OAuth proxy needs OpenShift, and the operator's setting ray.rayDashboardOAuthEnabled",
    );
  }
  // The 2023 SDK's clusters set up TLS, proxy and Routes for themselves.
  const bringsItsOwn = usesTls(original) !== undefined || hasCertStep(original.spec.headGroupSpec.template.spec);
  // Children are named after the cluster, and one with `generateName` has no name yet.
  if ((bringsItsOwn && asked !== "oauth") || !original.metadata.name) return original;

  const cluster = structuredClone(original);
  cluster.metadata.annotations = { ...cluster.metadata.annotations, [ANNOTATIONS.preparedBy]: PREPARED_BY_SLIPWAY };
  if (!bringsItsOwn && (settings.mTLSEnabled || annotationOf(cluster, "clientAccess") === "true")) addTls(cluster);
  if (asked === "oauth" || (mayUseOAuth && !asked && dashboardAuthOf(cluster) === "none")) {
    addOAuthProxy(cluster, settings.oauthProxyImage);
  }
  return cluster;
}

/** A cluster keeps the protection that it started with, whatever the settings have become: its pods are running. */
export function keepPrepared(original: RayCluster, before: RayCluster, settings: RaySettings): RayCluster {
  const preparedBy = annotationOf(before, "preparedBy");
  if (preparedBy === undefined || !hasTemplates(before)) return original;
  check(original, settings);
  const cluster = structuredClone(original);
  cluster.metadata.annotations = { ...cluster.metadata.annotations, [ANNOTATIONS.preparedBy]: preparedBy };
  if (hasCertStep(before.spec.headGroupSpec.template.spec)) addTls(cluster);
  if (dashboardAuthOf(before) === "oauth") addOAuthProxy(cluster, settings.oauthProxyImage);
  return cluster;
}

function check(cluster: RayCluster, settings: RaySettings): void {
  if (cluster.spec.headGroupSpec.enableIngress) {
    throw new InvalidInputError(
      "spec.headGroupSpec.enableIngress: KubeRay's own Ingress would go round the protection",
    );
  }
  const auth = annotationOf(cluster, "auth");
  if (auth !== undefined && auth !== "oauth" && auth !== "none") {
    throw new InvalidInputError(`${ANNOTATIONS.auth}: give oauth or none`);
  }
  if ((parseDuration(annotationOf(cluster, "idleTimeout") ?? "0") ?? -1) < 0) {
    throw new InvalidInputError(`${ANNOTATIONS.idleTimeout}: give a duration such as 30m, or 0 for never`);
  }
  tenantIngresses(cluster, settings);
}
