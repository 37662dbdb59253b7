import { Namespaces } from "../../api/core.js";
import { OdhDashboardConfigs } from "../../api/open-data-hub.js";
import { Routes } from "../../api/route.js";
import { IstioGateways, VirtualServices } from "../../api/service-mesh.js";
import { isDeleting } from "../../kube/objects.js";
import { DASHBOARD, GATEWAY_NAME, INGRESS_GATEWAY, INGRESS_SELECTOR } from "../names.js";
import type { Steps } from "./feature.js";
import { SIGN_OUT_PATH } from "./login.js";
import { create, type Step, set } from "./steps.js";

/** Tells Open Data Hub's controllers that a namespace's workloads belong in the mesh. */
export function markAsMeshed(name: string): Step {
  return set(Namespaces, { name }, { metadata: { annotations: { "opendatahub.io/service-mesh": "true" } } });
}

export const dashboardRouting: Steps = ({ home, host, controlPlane }) => {
  const hosts = [host];
  const tls = { mode: "SIMPLE", credentialName: controlPlane.certificate.name };
  const servers = [
    { hosts, port: { name: "https", number: 443, protocol: "HTTPS" }, tls },
    { hosts, port: { name: "http", number: 80, protocol: "HTTP" } },
  ];
  const route = [{ destination: { host: DASHBOARD, port: { number: 80 } } }];
  const logout = { match: [{ uri: { regex: "^/notebook/.*/.*/logout" } }], rewrite: { uri: SIGN_OUT_PATH }, route };
  return [
    create(IstioGateways, {
      metadata: { name: GATEWAY_NAME, namespace: home },
      spec: { selector: INGRESS_SELECTOR, servers },
    }),
    create(VirtualServices, {
      metadata: { name: DASHBOARD, namespace: home },
      spec: { hosts, gateways: [GATEWAY_NAME], http: [logout, { route }] },
    }),
  ];
};

export const gatewayRoute: Steps = ({ home, host, controlPlane, isOpenShift }) => {
  if (!isOpenShift) return [];
  return [
    create(Routes, {
      metadata: { name: `${home}-${GATEWAY_NAME}`, namespace: controlPlane.namespace },
      spec: {
        host,
        to: { kind: "Service", name: INGRESS_GATEWAY },
        port: { targetPort: "https" },
        tls: { termination: "passthrough" },
      },
    }),
  ];
};

/** The dashboard makes its configuration when it first runs, so there may be none yet. */
export const dashboardSwitch: Steps = async ({ home, reader }) => {
  const configs = await reader.list(OdhDashboardConfigs, { namespace: home, metadataOnly: true });
  const fields = { spec: { dashboardConfig: { disableServiceMesh: false } } };
  return configs.map(({ metadata }) => set(OdhDashboardConfigs, metadata, fields));
};

export const dataScienceProjects: Steps = async ({ reader }) => {
  const projects = await reader.list(Namespaces, {
    labelSelector: "opendatahub.io/dashboard=true",
    metadataOnly: true,
  });
  return projects.filter((project) => !isDeleting(project)).map(({ metadata }) => markAsMeshed(metadata.name));
};
