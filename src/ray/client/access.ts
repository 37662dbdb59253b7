// Reaches a cluster's dashboard, by its URL or a port-forward, with the right credential.
import { Secrets, secretValue } from "../../api/core.js";
import { Gateways, type HttpRoute, HttpRoutes } from "../../api/gateway.js";
import { INGRESS_EXTENSION, type IngressExtension } from "../../api/ingress-extension.js";
import { Pods } from "../../api/pod.js";
import { RAY_CLUSTER_LABEL, RAY_NODE_TYPE_LABEL, RAY_PORTS, type RayCluster, tokenReference } from "../../api/ray.js";
import { admittedHosts, Routes } from "../../api/route.js";
import type { KubeClient } from "../../kube/client.js";
import { ifVisible } from "../../kube/errors.js";
import { withLabels } from "../../kube/selector.js";
import { SlipwayError } from "../../support/errors.js";
import { isRecord } from "../../support/json.js";
import { annotationOf, dashboardAuthOf, HTTP_ROUTE_LABELS } from "../conventions.js";
import { type DashboardAddress, DashboardHttp } from "../jobs/http.js";
import { endpointOf } from "./endpoints.js";
import { RayClusterError, waitHint } from "./errors.js";
import { accessSources, clusterSources, type Observed, observe, type Ref } from "./observe.js";
import { describeCluster, findCluster, isHeadReady } from "./status.js";
import type { RayAccessOptions } from "./types.js";

export interface Access {
  readonly http: DashboardHttp;
  readonly forwarded: boolean;
  /** Ray's own token. */
  readonly token: string | undefined;
}

export function ingressOf({ connection }: KubeClient): IngressExtension {
  const extension = connection.extensions[INGRESS_EXTENSION];
  return isRecord(extension) ? extension : {};
}

/** How this kubeconfig reaches a URL of the cluster's ingress. */
function throughIngress(client: KubeClient, url: string): DashboardAddress {
  const { address, "certificate-authority-data": ca } = ingressOf(client);
  return { url, connectTo: address, ca: ca && Buffer.from(ca, "base64").toString() };
}

/**
 * Reads a cluster whose head is ready, with its Routes and Ingresses. Otherwise it throws, saying what the cluster
 * waits for.
 */
export async function requireHead(client: KubeClient, ref: Ref): Promise<{ cluster: RayCluster; observed: Observed }> {
  const observed = await observe(client, accessSources(ref));
  const cluster = findCluster(observed, ref);
  if (cluster && isHeadReady(cluster)) return { cluster, observed };
  const status = describeCluster(await observe(client, clusterSources(ref)), ref);
  throw new RayClusterError(status, waitHint(status));
}

export async function openDashboard(
  client: KubeClient,
  cluster: RayCluster,
  observed: Observed,
  { caFile, insecureSkipTlsVerify, portForward, localPort }: RayAccessOptions,
): Promise<Access> {
  const auth = dashboardAuthOf(cluster);
  const token = auth === "token" ? await readRayToken(client, cluster) : undefined;
  const seen = portForward ? {} : await withPlatformRoutes(client, cluster, observed);
  const url = endpointOf(cluster, "dashboard", seen, ingressOf(client))?.url;
  const fromKubernetes = (): Promise<string> => kubernetesToken(client);

  // A token is never sent unencrypted. If the ingress has only plain HTTP, a port-forward through the API server is
  // used.
  if (url && (auth === "none" || url.startsWith("https:"))) {
    const credential = auth === "oauth" || auth === "kubernetes" ? fromKubernetes : async () => token;
    const address = { ...throughIngress(client, url), caFile, insecureSkipTlsVerify, token: credential };
    return { http: await DashboardHttp.open(address), forwarded: false, token };
  }
  const { forwardPort } = await import("../../kube/port-forward.js");
  const forward = await forwardPort(client, await headPod(client, cluster), { port: RAY_PORTS.dashboard, localPort });
  const http = await DashboardHttp.open({
    url: `http://127.0.0.1:${forward.port}`,
    // A port-forward bypasses the OAuth proxy, so it needs no Kubernetes token for that.
    token: auth === "kubernetes" ? fromKubernetes : async () => token,
    onClose: forward.close,
  });
  return { http, forwarded: true, token };
}

export async function readRayToken(client: KubeClient, cluster: RayCluster): Promise<string> {
  const { name, key } = tokenReference(cluster);
  const token = secretValue(await client.find(Secrets, { name, namespace: cluster.metadata.namespace }), key);
  if (token) return token.trim();
  throw new SlipwayError(`Secret "${name}" does not hold the cluster's token under ${key}`);
}

/**
 * Adds the HTTPRoutes that another operator keeps for the cluster in a namespace of its own, and gives each
 * HTTPRoute that names no host its Gateway's. Few users may read either, and then nothing is added.
 */
export async function withPlatformRoutes(
  client: KubeClient,
  cluster: RayCluster,
  observed: Observed,
): Promise<Observed> {
  if (!observed.httpRoutes || endpointOf(cluster, "dashboard", observed)) return observed;
  if (annotationOf(cluster, "exposure") === "HTTPRoute") return observed;
  const { name, namespace = "" } = cluster.metadata;
  const labelSelector = withLabels({ [HTTP_ROUTE_LABELS.name]: name, [HTTP_ROUTE_LABELS.namespace]: namespace });
  const labelled =
    (await ifVisible(client.list(HttpRoutes, { labelSelector }))) ??
    (await client.list(HttpRoutes, { labelSelector, namespace }));
  const withHost = async (route: HttpRoute): Promise<HttpRoute> => {
    const hostnames = route.spec.hostnames?.length ? route.spec.hostnames : await gatewayHosts(client, route);
    return { ...route, spec: { ...route.spec, hostnames } };
  };
  return { ...observed, httpRoutes: [...observed.httpRoutes, ...(await Promise.all(labelled.map(withHost)))] };
}

async function gatewayHosts(client: KubeClient, { metadata, spec }: HttpRoute): Promise<string[]> {
  const [parent] = spec.parentRefs ?? [];
  if (!parent) return [];
  const ref = { name: parent.name, namespace: parent.namespace ?? metadata.namespace };
  const [gateway, route] = await Promise.all([
    ifVisible(client.get(Gateways, ref)),
    ifVisible(client.get(Routes, ref)),
  ]);
  return [
    ...(gateway?.spec?.listeners ?? []).flatMap(({ hostname }) => hostname ?? []),
    ...(route ? admittedHosts(route) : []),
    ...(gateway?.status?.addresses ?? []).map(({ value }) => value),
  ];
}

async function kubernetesToken(client: KubeClient): Promise<string> {
  const { headers } = await client.transport.locate({ path: "" });
  const token = /^Bearer (.+)/.exec(String(headers.Authorization ?? headers.authorization))?.[1];
  if (token) return token;
  throw new SlipwayError("this dashboard checks a Kubernetes token, and your kubeconfig has none", {
    hint: "Log in with a token (oc login), or use --port-forward.",
  });
}

async function headPod(client: KubeClient, { metadata, status }: RayCluster): Promise<Ref> {
  const { namespace = "" } = metadata;
  const labelSelector = withLabels({ [RAY_CLUSTER_LABEL]: metadata.name, [RAY_NODE_TYPE_LABEL]: "head" });
  const name = status?.head?.podName ?? (await client.list(Pods, { namespace, labelSelector }))[0]?.metadata.name;
  if (!name) throw new SlipwayError(`Ray cluster "${metadata.name}" has no head pod`);
  return { name, namespace };
}
