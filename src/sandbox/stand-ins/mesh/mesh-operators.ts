import { createServer } from "node:http";
import { join } from "node:path";
import { AuthConfigs, Authorinos } from "../../../api/authorino.js";
import type { CustomResourceDefinition } from "../../../api/crd.js";
import { IngressConfigs, OAUTH_DISCOVERY_PATH, OAuthClients } from "../../../api/openshift-login.js";
import {
  AuthorizationPolicies,
  EnvoyFilters,
  IstioGateways,
  Istios,
  ServiceMeshControlPlanes,
  ServiceMeshMembers,
  VirtualServices,
} from "../../../api/service-mesh.js";
import { type Controller, defineController } from "../../../runtime/index.js";
import type { JsonObject } from "../../../support/json.js";
import { packagePath } from "../../../support/package.js";
import { listen, shutDown } from "../../../support/server.js";
import { looseCrd } from "../../crds.js";
import { LOOPBACK } from "../../ports.js";
import { INGRESS_DOMAIN } from "../router/router.js";
import { isOpenShift, type StandIn, type StandInEnvironment } from "../stand-in.js";
import { Components, runComponent } from "./components.js";

const OAUTH_ISSUER = `https://oauth-openshift.${INGRESS_DOMAIN}`;
const BACKOFF = { firstMs: 50, maxMs: 5000 };

/**
 * Stands in for the operators of Service Mesh 2 (on OpenShift) or Sail (elsewhere) and of Authorino, and for OAuth
 * discovery. Components become Deployments. Nothing reads Istio's configuration, and no proxy runs.
 */
export class MeshOperators implements StandIn {
  readonly crds: CustomResourceDefinition[];
  /** What OAuth discovery answers with. */
  oauthStatus = 200;
  readonly #environment: StandInEnvironment;
  readonly #isOpenShift: boolean;
  readonly #held = new Set<string>();
  #oauthDiscoveryUrl: string | undefined;

  constructor(environment: StandInEnvironment) {
    this.#environment = environment;
    this.#isOpenShift = isOpenShift(environment.platform);
    const own = this.#isOpenShift
      ? [ServiceMeshControlPlanes, ServiceMeshMembers, OAuthClients, IngressConfigs]
      : [Istios];
    const common = [IstioGateways, VirtualServices, EnvoyFilters, AuthorizationPolicies, Authorinos, AuthConfigs];
    this.crds = [...own, ...common].map((kind) => looseCrd(kind));
  }

  /** Keeps a component of the control plane in `namespace` pending, until the returned function is called. */
  hold(namespace: string, component: "istiod" | "istio-ingress"): () => void {
    this.#held.add(`${namespace}/${component}`);
    this.#environment.resync();
    return () => {
      this.#held.delete(`${namespace}/${component}`);
      this.#environment.resync();
    };
  }

  reset(): void {
    this.#held.clear();
    this.oauthStatus = 200;
  }

  async start(): Promise<void> {
    if (!this.#isOpenShift) return;
    const { plane, teardown } = this.#environment;
    await plane.admin.create(IngressConfigs, { metadata: { name: "cluster" }, spec: { domain: INGRESS_DOMAIN } });
    const document = JSON.stringify({
      issuer: OAUTH_ISSUER,
      authorization_endpoint: `${OAUTH_ISSUER}/oauth/authorize`,
      token_endpoint: `${OAUTH_ISSUER}/oauth/token`,
    });
    const server = createServer((request, response) => {
      const status = request.url === OAUTH_DISCOVERY_PATH ? this.oauthStatus : 404;
      response.writeHead(status, { "content-type": "application/json" }).end(status === 200 ? document : "{}");
    });
    const port = await listen(server, { host: LOOPBACK, port: 0 }, "OAuth discovery");
    teardown.add(() => shutDown(server));
    this.#oauthDiscoveryUrl = `http://${LOOPBACK}:${port}${OAUTH_DISCOVERY_PATH}`;
  }

  operatorSettings(): JsonObject {
    const { kustomize, plane } = this.#environment;
    return {
      mesh: {
        kustomize,
        workDirectory: join(plane.directory, "repos"),
        localRoot: packagePath("examples", "mesh"),
        oauthDiscoveryUrl: this.#oauthDiscoveryUrl,
      },
    };
  }

  controllers(): Controller[] {
    return [this.#serviceMesh2(), this.#sail(), authorinoOperator];
  }

  #serviceMesh2(): Controller {
    return defineController(ServiceMeshControlPlanes, {
      name: "service-mesh-operator",
      owns: [Components],
      backoff: BACKOFF,
      reconcile: async ({ metadata: { name, namespace } }, context) => {
        const components = [
          { component: "istiod", deployment: `istiod-${name}`, labels: { istio: "istiod" } },
          { component: "istio-ingress", deployment: "istio-ingressgateway", labels: { istio: "ingressgateway" } },
        ];
        const readiness = { ready: [] as string[], pending: [] as string[], unready: [] as string[] };
        for (const { component, deployment, labels } of components) {
          // The real operator begins a component only when those before it are ready.
          const mustWait = readiness.pending.length + readiness.unready.length > 0;
          if (mustWait || this.#held.has(`${namespace}/${component}`)) readiness.pending.push(component);
          else {
            const isReady = await runComponent(context, { name: deployment, namespace }, labels);
            readiness[isReady ? "ready" : "unready"].push(component);
          }
        }
        await context.setStatus({ readiness: { components: readiness } });
      },
    });
  }

  #sail(): Controller {
    return defineController(Istios, {
      name: "sail-operator",
      owns: [Components],
      backoff: BACKOFF,
      reconcile: async ({ metadata: { name, generation }, spec: { namespace } = {} }, context) => {
        const isHeld = this.#held.has(`${namespace}/istiod`);
        const isReady = !isHeld && (await runComponent(context, { name: `istiod-${name}`, namespace }));
        const ready = isReady
          ? { type: "Ready", status: "True" }
          : { type: "Ready", status: "False", reason: "IstiodNotReady", message: "not all istiod pods are ready" };
        await context.setStatus({ observedGeneration: generation, activeRevisionName: name, conditions: [ready] });
      },
    });
  }
}

const authorinoOperator = defineController(Authorinos, {
  name: "authorino-operator",
  owns: [Components],
  backoff: BACKOFF,
  async reconcile({ metadata: { name, namespace } }, context): Promise<void> {
    await runComponent(context, { name, namespace });
  },
});
