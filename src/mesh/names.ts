// Names that Open Data Hub's manifests expect.
export const GATEWAY_NAME = "odh-gateway";
export const DASHBOARD = "odh-dashboard";
export const INGRESS_GATEWAY = "istio-ingressgateway";
/** The one label that the ingress gateways of both mesh operators carry. */
export const INGRESS_SELECTOR = { istio: "ingressgateway" };
/**
 * These paths skip the login, since the programs that call models cannot follow a login page. Authorino still checks
 * them.
 */
export const MODEL_PATHS = ["/modelmesh/", "/vmodel-route/"];
