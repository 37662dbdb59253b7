import type { CustomResourceDefinition } from "../../../api/crd.js";
import { INGRESS_EXTENSION, type IngressExtension } from "../../../api/ingress-extension.js";
import { Ingresses } from "../../../api/networking.js";
import { Routes } from "../../../api/route.js";
import { mergeConditions } from "../../../kube/conditions.js";
import { type Context, type Controller, defineLoop, writeStatus } from "../../../runtime/index.js";
import { createAuthority, issueCertificate } from "../../../support/certificates.js";
import type { JsonObject } from "../../../support/json.js";
import { CREDENTIAL_LIFETIME_MS } from "../../control-plane/pki.js";
import { looseCrd } from "../../crds.js";
import { LOOPBACK } from "../../ports.js";
import type { PodNetwork } from "../pod-network.js";
import { isOpenShift, type StandIn, type StandInEnvironment } from "../stand-in.js";
import { ingressRules } from "./ingresses.js";
import { type Rule, startProxy } from "./proxy.js";
import { admit, guardCustomHosts, routeRule } from "./routes.js";

/** Browsers and curl resolve names under `localhost` to loopback on their own. */
export const INGRESS_DOMAIN = "apps.sandbox.localhost";

/** Stands in for OpenShift's router or, on `--platform kubernetes`, for ingress-nginx. */
export class Router implements StandIn {
  readonly crds: CustomResourceDefinition[];
  /** Set by `start`. */
  address = { port: 0, httpPort: 0, ca: "" };
  readonly #environment: StandInEnvironment;
  readonly #network: PodNetwork;
  readonly #held = new Set<string | undefined>();
  #rules: Rule[] = [];

  constructor(environment: StandInEnvironment, network: PodNetwork) {
    this.#environment = environment;
    this.#network = network;
    this.crds = isOpenShift(environment.platform) ? [looseCrd(Routes)] : [];
  }

  /** Routes in this namespace get no verdict until the returned function is called. */
  holdAdmission(namespace: string): () => void {
    this.#held.add(namespace);
    return () => {
      this.#held.delete(namespace);
      this.#environment.resync();
    };
  }

  reset(): void {
    this.#held.clear();
    this.#environment.resync();
  }

  async start(): Promise<void> {
    const { plane, teardown } = this.#environment;
    const lifetimeMs = CREDENTIAL_LIFETIME_MS;
    const authority = await createAuthority({ commonName: "slipway-sandbox-ingress-ca", lifetimeMs });
    const hosts = [`*.${INGRESS_DOMAIN}`];
    const certificate = await issueCertificate({ commonName: "router", hosts, lifetimeMs }, authority);
    const rulesFor = (host: string): Rule[] => this.#rules.filter((rule) => rule.host === host);
    const ports = await startProxy({ certificate, admin: plane.admin, network: this.#network, teardown, rulesFor });
    this.address = { ...ports, ca: authority.cert };
    const trust = { "certificate-authority-data": btoa(authority.cert) };
    await plane.addExtension(INGRESS_EXTENSION, { address: LOOPBACK, ...ports, ...trust } satisfies IngressExtension);
    if (this.crds.length > 0) await guardCustomHosts(plane.admin);
  }

  operatorSettings(): JsonObject {
    // OpenShift generates hosts. An Ingress must name its own.
    return this.crds.length === 0 ? { ray: { ingressDomain: INGRESS_DOMAIN } } : {};
  }

  controllers(): Controller[] {
    return this.crds.length > 0
      ? [defineLoop({ name: "router", watches: [Routes], run: (context) => this.#syncRoutes(context) })]
      : [defineLoop({ name: "router", watches: [Ingresses], run: (context) => this.#syncIngresses(context) })];
  }

  async #syncRoutes({ cache, client }: Context): Promise<void> {
    const routes = cache.list(Routes).filter(({ metadata, spec }) => spec?.to && !this.#held.has(metadata.namespace));
    const admissions = admit(routes, INGRESS_DOMAIN);
    this.#rules = admissions.filter(({ refusal }) => !refusal).map(routeRule);
    for (const { route, host, refusal } of admissions) {
      const generated = { metadata: { annotations: { "openshift.io/host.generated": "true" } }, spec: { host } };
      const current = route.spec.host || refusal ? route : await client.patch(Routes, route, generated);
      const verdict = { type: "Admitted", status: refusal ? "False" : "True", reason: "", ...refusal } as const;
      const conditions = mergeConditions(route.status?.ingress?.[0]?.conditions, [verdict]);
      await writeStatus(client, Routes, current, { ingress: [{ host, routerName: "default", conditions }] });
    }
  }

  async #syncIngresses({ cache, client }: Context): Promise<void> {
    const ingresses = cache.list(Ingresses);
    this.#rules = ingresses.flatMap(ingressRules);
    const status = { loadBalancer: { ingress: [{ ip: LOOPBACK }] } };
    for (const ingress of ingresses) await writeStatus(client, Ingresses, ingress, status);
  }
}
