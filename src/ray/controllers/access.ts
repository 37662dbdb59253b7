import { randomBytes } from "node:crypto";
import pLimit from "p-limit";
import { Secrets, secretData } from "../../api/core.js";
import { HttpRoutes } from "../../api/gateway.js";
import { APPLIED_ANNOTATION } from "../../api/labels.js";
import { type RayCluster, RayClusters } from "../../api/ray.js";
import { ClusterRoleBindings } from "../../api/rbac.js";
import { type Route, Routes } from "../../api/route.js";
import { ifVisible } from "../../kube/errors.js";
import { controllerReference, type KubeObject, type Stored, type StringMap } from "../../kube/objects.js";
import { withLabels } from "../../kube/selector.js";
import {
  type Controller,
  defineController,
  ensure,
  NotOwnedError,
  type ObjectContext,
  type PartEnvironment,
  type Result,
  remove,
  requeueAfter,
  watch,
} from "../../runtime/index.js";
import { createAuthority } from "../../support/certificates.js";
import { digest } from "../../support/json.js";
import { isOwnedBy } from "../client/observe.js";
import { isHeadReady } from "../client/status.js";
import { ANNOTATIONS, annotationOf, CHILD_LABEL, childNames, hasTemplates } from "../conventions.js";
import { annotate, type Findings } from "./annotate.js";
import { CA_LIFETIME_MS } from "./authority.js";
import { childMetadata, closedBecause, type Exposure, planExposure, routeName } from "./exposure.js";
import { takenAddress } from "./hosts.js";
import { COOKIE_KEY, isBindingOf, OAUTH_FINALIZER, oauthBinding } from "./oauth.js";
import { type Children, hasOAuthProxy, isPrepared, planChildren } from "./plan.js";
import type { RaySettings } from "./settings.js";
import { awaited } from "./tls.js";
import { checkToken, type TokenCheck } from "./token-check.js";
import {
  ChildAccounts,
  ChildBindings,
  ChildConfigMaps,
  ChildHttpRoutes,
  ChildIngresses,
  ChildPolicies,
  ChildRoutes,
  ChildSecrets,
  ChildServices,
  isManaged,
} from "./views.js";

type Cluster = Stored<RayCluster>;
type Context = ObjectContext<RayCluster>;

/** How often to check again on someone else's object that has a name we want. We watch only objects with our label. */
const RECHECK_MS = 10_000;
const TOKEN_RECHECK_MS = 2000;

/** Exposes each managed cluster through Routes, Ingresses or an HTTPRoute, and creates what protects it. */
export function accessController({ settings, namespace: operatorNamespace }: PartEnvironment<RaySettings>): Controller {
  // This is read only at the start, because the RBAC rules that the proxy needs come with the installation.
  const oauthIsOn = settings().rayDashboardOAuthEnabled === true;
  const isOurs = (cluster: Cluster): boolean => isManaged(cluster, settings()) && hasTemplates(cluster);
  const needsOAuth = (cluster: Cluster): boolean => oauthIsOn && isOurs(cluster) && hasOAuthProxy(cluster);
  const byBinding = watch(ChildBindings, ({ metadata, subjects }) => [
    { name: metadata.labels?.[CHILD_LABEL] ?? "", namespace: subjects?.[0]?.namespace },
  ]);
  const children = [ChildRoutes, ChildIngresses, ChildHttpRoutes, ChildPolicies, ChildConfigMaps, ChildSecrets];
  // Hosts are claimed one cluster at a time. Our own writes show in the caches at once, so no two find the same host
  // free.
  const oneAtATime = pLimit(1);

  return defineController(RayClusters, {
    name: "ray-access",
    owns: oauthIsOn ? [...children, ChildServices, ChildAccounts] : children,
    watches: oauthIsOn ? [byBinding] : [],
    optional: [Routes, HttpRoutes],

    async reconcile(stored, context): Promise<Result> {
      if (!isOurs(stored)) return;
      const oauth = needsOAuth(stored);
      await createSecrets(stored, oauth, context);
      if (oauth) await context.apply([ensure(ChildBindings, oauthBinding(stored), { unowned: true })]);
      const { tokenCheck, findings } = await checkToken(stored, context);

      const isBlocked = await oneAtATime(async () => {
        const { cluster, exposure } = await claimHosts(stored, settings(), tokenCheck, context);
        const clientRoute = await findClientRoute(cluster, exposure, context);
        const situation = { cluster, exposure, clientRoute, settings: settings(), oauth, operatorNamespace };
        const blocked = await converge(cluster, planChildren(situation), context);
        if (tokenCheck !== "Awaited") await reportExposure(cluster, exposure, findings, context);
        return blocked || (typeof exposure.dashboard !== "string" && exposure.dashboard.reason === "HostTaken");
      });
      if (tokenCheck === "Pending" && isHeadReady(stored)) return requeueAfter(TOKEN_RECHECK_MS);
      return isBlocked ? requeueAfter(RECHECK_MS) : undefined;
    },

    finalizer: {
      name: OAUTH_FINALIZER,
      needed: needsOAuth,
      async cleanup(cluster, { client }): Promise<Result> {
        // The CodeFlare operator uses the same finalizer. On a cluster that was never ours, we leave it for that
        // operator to remove.
        if (!isOurs(cluster) && annotationOf(cluster, "exposure") === undefined) return requeueAfter(3_600_000);
        const labelSelector = withLabels({ [CHILD_LABEL]: cluster.metadata.name });
        const listing = client.list(ClusterRoleBindings, { labelSelector });
        for (const binding of (await (oauthIsOn ? listing : ifVisible(listing))) ?? []) {
          if (isBindingOf(cluster, binding)) await client.delete(ClusterRoleBindings, binding);
        }
      },
    },
  });
}

/** Plans the exposure under the usual hosts, or else under hosts with a suffix, which the cluster then keeps. */
async function claimHosts(
  cluster: Cluster,
  settings: RaySettings,
  tokenCheck: TokenCheck,
  context: Context,
): Promise<{ cluster: Cluster; exposure: Exposure }> {
  const { cache, client } = context;
  const platform = { routes: cache.serves(Routes), httpRoutes: cache.serves(HttpRoutes) };
  const stored = {
    routes: cache.list(ChildRoutes),
    ingresses: cache.list(ChildIngresses),
    httpRoutes: cache.list(ChildHttpRoutes),
  };
  // Check the hosts that it will have after its token check too. A suffix added later would change a host that is in
  // its certificate.
  const taken = takenAddress(planExposure(cluster, settings, platform), stored);
  if (taken === undefined) return { cluster, exposure: planExposure(cluster, settings, platform, tokenCheck) };
  if (annotationOf(cluster, "hostSuffix") !== undefined) {
    return { cluster, exposure: closedBecause("HostTaken", `a cluster in another namespace has ${taken}`) };
  }
  const suffix = digest(cluster.metadata.uid, 6);
  await annotate(client, cluster, { hostSuffix: suffix });
  const annotations = { ...cluster.metadata.annotations, [ANNOTATIONS.hostSuffix]: suffix };
  return claimHosts({ ...cluster, metadata: { ...cluster.metadata, annotations } }, settings, tokenCheck, context);
}

/** Falls back to a live read, because a Route that the cluster's owner made lacks our label and is not in our cache. */
async function findClientRoute(
  cluster: Cluster,
  { routes }: Exposure,
  { cache, client }: Context,
): Promise<Route | undefined> {
  const ref = { name: routeName(cluster, "client"), namespace: cluster.metadata.namespace };
  if (!routes.some(({ metadata }) => metadata.name === ref.name)) return undefined;
  return cache.get(ChildRoutes, ref) ?? client.find(Routes, ref);
}

/**
 * Creates the cluster's Secrets if they are missing. Their keys never change, since running pods and issued
 * certificates depend on them.
 */
async function createSecrets(cluster: Cluster, oauth: boolean, { cache, client }: Context): Promise<void> {
  const createOnce = async (name: string, content: () => Promise<StringMap>): Promise<void> => {
    const metadata = { ...childMetadata(cluster, name), ownerReferences: [controllerReference(cluster)] };
    if (cache.get(ChildSecrets, metadata) ?? (await client.find(Secrets, metadata))) return;
    await client.create(Secrets, { metadata, data: secretData(await content()) });
  };
  const { caSecret, oauthCookie } = childNames(cluster);
  if (isPrepared(cluster) && awaited(cluster).authority) {
    await createOnce(caSecret, async () => {
      // CodeFlare's SDK writes this issuer name into the certificates that it signs.
      const { cert, key } = await createAuthority({ commonName: "root-ca", lifetimeMs: CA_LIFETIME_MS });
      return { "ca.crt": cert, "ca.key": key };
    });
  }
  if (oauth) await createOnce(oauthCookie, async () => ({ [COOKIE_KEY]: randomBytes(24).toString("base64url") }));
}

/**
 * Makes the cluster's children match the plan. It deletes first, so that two kinds of exposure never exist at once.
 * Returns true if someone else's object has a name that we want; that object is left alone.
 */
async function converge(cluster: Cluster, plan: readonly Children[], { cache, apply }: Context): Promise<boolean> {
  for (const { view, objects } of plan) {
    const unwanted = cache
      .ownedBy(cluster, view)
      .filter(({ metadata }) => metadata.annotations?.[APPLIED_ANNOTATION])
      .filter(({ metadata }) => !objects.some((object) => object.metadata.name === metadata.name));
    await apply(unwanted.map((child) => remove(view, child)));
  }
  // The CodeFlare operator's objects name the cluster as their owner, but not always as their controller.
  const adopt = (existing: KubeObject): boolean => isOwnedBy(existing, cluster);
  let isBlocked = false;
  for (const change of plan.flatMap(({ view, objects }) => objects.map((object) => ensure(view, object, { adopt })))) {
    await apply([change]).catch((error: unknown) => {
      if (!(error instanceof NotOwnedError)) throw error;
      isBlocked = true;
    });
  }
  return isBlocked;
}

/**
 * Records the exposure on the cluster. A waiting client reads it to learn whether a URL is still to come. The token
 * check's result goes in the same write, or the client could see a finished check and no URL, and stop waiting.
 */
async function reportExposure(
  cluster: Cluster,
  { dashboard }: Exposure,
  findings: Findings,
  { client, events }: Context,
): Promise<void> {
  const outcome = typeof dashboard === "string" ? dashboard : `None: ${dashboard.message}`;
  const isWritten = await annotate(client, cluster, { ...findings, exposure: outcome });
  if (!isWritten || outcome === annotationOf(cluster, "exposure") || typeof dashboard === "string") return;
  if (dashboard.reason === "TokenCheckPending" || dashboard.reason === "SecuredByPlatform") return;
  events.warning(cluster, dashboard.reason, `The dashboard is not exposed: ${dashboard.message}`);
}
