import { PriorityClasses } from "../../api/priority-class.js";
import { headServiceName, MAX_DERIVED_NAME, type RayCluster, RayClusters } from "../../api/ray.js";
import { Routes } from "../../api/route.js";
import type { KubeClient } from "../../kube/client.js";
import { serves } from "../../kube/discovery.js";
import { isDnsSubdomain } from "../../kube/names.js";
import { admit, admitAs, defineWebhook, type PartEnvironment, type Webhook } from "../../runtime/index.js";
import { parseDuration } from "../../support/duration.js";
import { InvalidInputError } from "../../support/errors.js";
import { commandFor } from "../client/errors.js";
import {
  ANNOTATIONS,
  annotationOf,
  dashboardAuthOf,
  hasTemplates,
  isSecuredByPlatform,
  MANAGED_LABEL,
  PLATFORM_ANNOTATION,
  PREPARED_BY_SLIPWAY,
  usesTls,
} from "../conventions.js";
import { withIdlePause } from "../pause.js";
import { tenantIngresses } from "./exposure.js";
import { addOAuthProxy, removeOAuthProxy } from "./oauth.js";
import type { RaySettings } from "./settings.js";
import { addTls, hasCertStep, removeTls } from "./tls.js";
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
    // Only changes to the pods call the webhook, so scaling, suspending and removing finalizers work while the operator
    // is down.
    matchConditions: [{ name: "pods-change", expression: `${PODS_CHANGE} || (${ENDS_IDLE_PAUSE})` }],
    // OpenShift AI's webhook may mark the cluster after we have seen it.
    reinvocationPolicy: "IfNeeded",
    async review({ object, oldObject, namespace, dryRun }, { client }) {
      if (!isManaged(object, settings()) || !hasTemplates(object)) return admit();
      const mayUseOAuth = settings().rayDashboardOAuthEnabled === true && (await serves(client, Routes));
      const cluster = { ...object, metadata: { ...object.metadata, namespace } };
      if (dryRun && annotationOf(cluster, "priority") === "") return admitAs(await withPriority(client, cluster));
      if (!oldObject) return admitAs(prepare(cluster, settings(), mayUseOAuth));
      const paused = withIdlePause(cluster, oldObject);
      const resume = commandFor("ray resume", { name: cluster.metadata.name, namespace });
      const warnings = paused && [`it was paused for being idle, and stays so until: ${resume}`];
      return admitAs(keepPrepared(paused ?? cluster, oldObject, settings()), warnings);
    },
  });
}

const workerTemplates = (root: string): string =>
  `(has(${root}.spec.workerGroupSpecs) ? ${root}.spec.workerGroupSpecs.map(g, g.template) : [])`;
const autoscaler = (root: string): string => `${root}.spec.?enableInTreeAutoscaling.orValue(false)`;
const annotation = (root: string, key: string): string => `${root}.metadata.?annotations[?'${key}'].orValue('')`;
const platformMark = (root: string): string => annotation(root, PLATFORM_ANNOTATION);
const suspended = (root: string): string => `${root}.spec.?suspend.orValue(false)`;

const PODS_CHANGE = [
  "request.operation == 'CREATE'",
  "object.spec.headGroupSpec != oldObject.spec.headGroupSpec",
  `${workerTemplates("object")} != ${workerTemplates("oldObject")}`,
  `${autoscaler("object")} != ${autoscaler("oldObject")}`,
  `${platformMark("object")} != ${platformMark("oldObject")}`,
].join(" || ");

/** Matches an update that would undo an idle pause without being a resume, such as a GitOps sync. */
const ENDS_IDLE_PAUSE = [
  `${annotation("oldObject", ANNOTATIONS.paused)}.startsWith('IdleTimeout')`,
  `(${annotation("object", ANNOTATIONS.paused)} == '' || ${suspended("oldObject")} && !${suspended("object")})`,
  `${annotation("object", ANNOTATIONS.resumed)} in ['', ${annotation("oldObject", ANNOTATIONS.resumed)}]`,
].join(" && ");

/**
 * Adds the value of the head's PriorityClass, which users may not read. Any pod of that class would reveal the same.
 */
async function withPriority(client: KubeClient, cluster: RayCluster): Promise<RayCluster> {
  const name = cluster.spec.headGroupSpec.template.spec.priorityClassName ?? "";
  const found = isDnsSubdomain(name) ? await client.find(PriorityClasses, { name }) : undefined;
  if (!found) throw new InvalidInputError(`dispatchPriority: there is no PriorityClass "${name}"`);
  const annotations = { ...cluster.metadata.annotations, [ANNOTATIONS.priority]: String(found.value) };
  return { ...cluster, metadata: { ...cluster.metadata, annotations } };
}

/**
 * Removes what we added, for a cluster that the platform secures. Pods with two mounts at one path, or two proxies on
 * one port, would not start.
 */
function withoutOurAdditions(original: RayCluster): RayCluster {
  if (annotationOf(original, "preparedBy") !== PREPARED_BY_SLIPWAY) return original;
  const cluster = structuredClone(original);
  removeTls(cluster);
  removeOAuthProxy(cluster);
  delete cluster.metadata.annotations?.[ANNOTATIONS.preparedBy];
  return cluster;
}

/** A new cluster, with the pod parts that its protection needs. */
export function prepare(original: RayCluster, settings: RaySettings, mayUseOAuth: boolean): RayCluster {
  if (isSecuredByPlatform(original)) return withoutOurAdditions(original);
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
  // Up to 1.3, KubeRay would cut the name that our Routes and certificates use.
  const name = headServiceName(cluster);
  const { headService } = cluster.spec.headGroupSpec;
  if (name.length > MAX_DERIVED_NAME) {
    cluster.spec.headGroupSpec.headService = { ...headService, metadata: { ...headService?.metadata, name } };
  }
  if (!bringsItsOwn && (settings.mTLSEnabled || annotationOf(cluster, "clientAccess") === "true")) addTls(cluster);
  if (asked === "oauth" || (mayUseOAuth && !asked && dashboardAuthOf(cluster) === "none")) {
    addOAuthProxy(cluster, settings.oauthProxyImage);
  }
  return cluster;
}

/** A cluster keeps the protection that it started with even if the settings change, because its pods are running. */
export function keepPrepared(original: RayCluster, before: RayCluster, settings: RaySettings): RayCluster {
  if (isSecuredByPlatform(original)) return withoutOurAdditions(original);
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
