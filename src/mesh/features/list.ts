// The whole mesh set-up. Features run in this order and are cleaned up in reverse; feature.ts says how steps undo.
import { ConfigMaps, Namespaces } from "../../api/core.js";
import type { MeshFeatureName } from "../../api/kfdef.js";
import { DASHBOARD } from "../names.js";
import {
  authorino,
  authorinoSelector,
  authorizationPolicy,
  authorizationProvider,
  dashboardProtection,
} from "./authorization.js";
import { gatewayCertificate } from "./certificate.js";
import { authorinoIsInstalled, authPodsAreReady, controlPlaneIsReady, meshPodsAreReady } from "./checks.js";
import { dashboardRouting, dashboardSwitch, dataScienceProjects, gatewayRoute, markAsMeshed } from "./dashboard.js";
import type { Feature } from "./feature.js";
import { loginFilters, oauthClient, tokensMount } from "./login.js";
import type { Mesh } from "./mesh.js";
import { create, type Step } from "./steps.js";

const FEATURES: readonly Feature[] = [
  {
    name: "control-plane-install-managed",
    enabled: ({ controlPlane }) => controlPlane.installationMode === "minimal",
    resources: [
      ({ controlPlane }) => [namespace(controlPlane.namespace)],
      (mesh) => mesh.operator.minimalControlPlane(mesh),
    ],
    postconditions: [controlPlaneIsReady],
  },
  {
    name: "control-plane-configure-oauth",
    preconditions: [controlPlaneIsReady],
    resources: [
      soleUseOfGateway,
      gatewayCertificate,
      oauthClient,
      (mesh) => mesh.operator.ingressGateway(mesh, mesh.oauth && tokensMount(mesh)),
      authorizationPolicy,
      loginFilters,
    ],
    postconditions: [meshPodsAreReady],
  },
  {
    name: "shared-config-maps",
    resources: [references],
  },
  {
    name: "app-add-namespace-to-service-mesh",
    resources: [(mesh) => mesh.operator.join(mesh, mesh.home), ({ home }) => [markAsMeshed(home)]],
  },
  {
    name: "app-enable-service-mesh-in-dashboard",
    enabled: ({ definition }) => definition.applications.some(({ path }) => path === DASHBOARD),
    resources: [dashboardRouting, gatewayRoute, dashboardSwitch],
    postconditions: [meshPodsAreReady],
  },
  {
    name: "app-migrate-data-science-projects",
    resources: [dataScienceProjects],
  },
  {
    name: "control-plane-setup-external-authorization",
    preconditions: [authorinoIsInstalled, controlPlaneIsReady],
    resources: [
      ({ auth }) => [namespace(auth.namespace)],
      (mesh) => mesh.operator.join(mesh, mesh.auth.namespace),
      authorino,
      dashboardProtection,
      authorizationProvider,
    ],
    postconditions: [meshPodsAreReady, authPodsAreReady],
  },
];

/** A change of mode must not delete the control plane on which the other features still run. */
export const KEPT_WHEN_OFF: readonly MeshFeatureName[] = ["control-plane-install-managed"];

export function enabledFeatures(mesh: Mesh): Feature[] {
  return FEATURES.filter(({ enabled }) => enabled?.(mesh) ?? true);
}

function namespace(name: string): Step {
  return create(Namespaces, { metadata: { name } }, "leave");
}

function soleUseOfGateway({ controlPlane }: Mesh): Step[] {
  const claim = create(ConfigMaps, { metadata: { name: "slipway-gateway-claim", namespace: controlPlane.namespace } });
  const because = "a gateway with two authorization providers denies every request";
  return [{ ...claim, action: "claim", ifFound: "adopt", because }];
}

function references(mesh: Mesh): Step[] {
  const { home, controlPlane, audiences } = mesh;
  return [
    create(ConfigMaps, {
      metadata: { name: "service-mesh-refs", namespace: home },
      data: { CONTROL_PLANE_NAME: controlPlane.name, MESH_NAMESPACE: controlPlane.namespace },
    }),
    create(ConfigMaps, {
      metadata: { name: "auth-refs", namespace: home },
      data: { AUTHORINO_LABEL: authorinoSelector(mesh), AUTH_AUDIENCE: audiences.join(",") },
    }),
  ];
}
