/** The kubeconfig extension that says how to reach a cluster's ingress when DNS and port 443 do not lead there. */
export const INGRESS_EXTENSION = "slipway.dev/ingress";

export interface IngressExtension {
  /** Connect here instead of resolving the Route's or Ingress's host. */
  address?: string;
  /** The HTTPS port. Default 443. */
  port?: number;
  /** The plain HTTP port. Default 80. */
  httpPort?: number;
  /** Base64 PEM of the CA that signed the ingress certificate. */
  "certificate-authority-data"?: string;
}
