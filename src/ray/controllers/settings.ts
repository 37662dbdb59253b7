import * as z from "zod";
import { DNS_LABEL, DNS_SUBDOMAIN } from "../../kube/names.js";
import { looseBoolean, section } from "../../support/schema.js";

const dnsName = z.string().trim().max(253).regex(DNS_SUBDOMAIN, "is not a DNS name");

export const raySettings = section({
  /** Act on every RayCluster, not only on those with our label. */
  manageAll: looseBoolean().default(false),
  ingressDomain: dnsName.optional(),
  ingressClassName: dnsName.optional(),
  /** Serve dashboards' Ingresses over HTTPS, with the ingress controller's default certificate. */
  ingressTls: looseBoolean().default(true),
  gateway: z
    .strictObject({ name: dnsName, namespace: dnsName, sectionName: dnsName.optional(), hostname: dnsName.optional() })
    .optional(),
  /** What tenants may ask for in their own Ingresses. */
  allowed: section({
    domains: z.array(dnsName).default([]),
    ingressClasses: z.array(dnsName).default([]),
    ingressAnnotations: z.array(z.string()).default([]),
  }),
  mTLSEnabled: looseBoolean().default(true),
  /** By default it follows `manageAll`, since the Python SDK can show a dashboard nothing but its Kubernetes token. */
  rayDashboardOAuthEnabled: looseBoolean().optional(),
  oauthProxyImage: z
    .string()
    .min(1)
    .default(
      "registry.redhat.io/openshift4/ose-oauth-proxy@sha256:1ea6a01bf3e63cdcf125c6064cbd4a4a270deaf0f157b3eabb78f60556840366",
    ),
  networkPolicies: looseBoolean().default(true),
  /** Where KubeRay may run. Only from there does it reach a dashboard that has no token. */
  kuberayNamespaces: z
    .array(z.string().regex(DNS_LABEL, "is not a namespace name"))
    .min(1)
    .default(["ray-system", "kuberay-system", "opendatahub", "redhat-ods-applications"]),
})
  .overwrite((settings) => ({
    ...settings,
    rayDashboardOAuthEnabled: settings.rayDashboardOAuthEnabled ?? settings.manageAll,
  }))
  .refine(
    ({ gateway, ingressDomain }) => !gateway || gateway.hostname || ingressDomain,
    "gateway needs ingressDomain, or a hostname of its own",
  )
  .meta({
    dependencies: {
      gateway: { anyOf: [{ required: ["ingressDomain"] }, { properties: { gateway: { required: ["hostname"] } } }] },
    },
  });

export type RaySettings = z.output<typeof raySettings>;
