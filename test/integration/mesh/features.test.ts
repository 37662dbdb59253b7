import { X509Certificate } from "node:crypto";
import { once } from "node:events";
import { connect, createServer } from "node:tls";
import { beforeAll, describe, it } from "vitest";
import { AuthConfigs, Authorinos } from "../../../src/api/authorino.js";
import { ConfigMaps, Namespaces, Secrets, secretData, secretValue } from "../../../src/api/core.js";
import { KfDefs, MESH_FEATURES, OssmResourceTrackers } from "../../../src/api/kfdef.js";
import { OdhDashboardConfigs } from "../../../src/api/open-data-hub.js";
import { OAuthClients } from "../../../src/api/openshift-login.js";
import { Pods } from "../../../src/api/pod.js";
import { Routes } from "../../../src/api/route.js";
import {
  AuthorizationPolicies,
  EnvoyFilters,
  IstioGateways,
  ServiceMeshControlPlanes,
  ServiceMeshMembers,
  VirtualServices,
} from "../../../src/api/service-mesh.js";
import { Deployments } from "../../../src/api/workloads.js";
import { looseCrd } from "../../../src/sandbox/crds.js";
import { issueCertificate } from "../../../src/support/certificates.js";
import { readDocument } from "../../../src/support/documents.js";
import { packagePath } from "../../../src/support/package.js";
import { listen } from "../../../src/support/server.js";
import { useSandbox } from "../../support/index.js";
import { kfDefTenant, MESH, SLOW } from "./fixtures.js";
import { specOf } from "./repos.js";

const box = useSandbox(MESH);
beforeAll(() => box.installCrds([looseCrd(OdhDashboardConfigs, { status: false })]));

/** The example's repository, which the sandbox offers. */
const dashboard = (plugin) => specOf("file:manifests", ["odh-dashboard"], plugin);
const CERTIFICATE = "opendatahub-dashboard-cert";
const specAt = async (kind, ref) => ((await box.admin.get(kind, ref)) as Record<string, never>).spec;
const namesOf = (objects) => objects.map(({ metadata }) => metadata.name);

async function preInstall(t, spec = {}) {
  await box.admin.create(Namespaces, { metadata: { name: t.mesh.namespace } });
  await box.admin.create(ServiceMeshControlPlanes, { metadata: t.mesh, spec });
}

describe.concurrent("the mesh plugin on Service Mesh 2", () => {
  it("installs a minimal control plane, waits for its components, and takes it all away", async (context) => {
    const { expect } = context;
    const t = await kfDefTenant(box, context);
    const [istiod, ingress] = [
      box.mesh.hold(t.mesh.namespace, "istiod"),
      box.mesh.hold(t.mesh.namespace, "istio-ingress"),
    ];
    await t.submit(dashboard(t.plugin({ mode: "Managed" })));
    await t.reaches(
      "Pending",
      "WaitingForMesh",
      /^feature control-plane-install-managed: waiting for istio-ingress, istiod of/,
    );
    istiod();
    await t.reaches("Pending", "WaitingForMesh", /waiting for istio-ingress of/);
    const { metadata, spec } = await box.admin.get(ServiceMeshControlPlanes, t.mesh);
    expect(metadata.ownerReferences).toMatchObject([{ name: `${t.namespace}-control-plane-install-managed` }]);
    const off = { enabled: false };
    expect(spec).toEqual({ tracing: { type: "None" }, addons: { prometheus: off, grafana: off, kiali: off } });
    expect([await t.features(), await box.admin.list(Deployments, t)]).toEqual([["control-plane-install-managed"], []]);

    ingress();
    await t.available();
    expect(await t.features()).toEqual(MESH_FEATURES);
    await t.install(dashboard(t.plugin({ installationMode: "pre-installed" })));
    expect((await box.admin.get(ServiceMeshControlPlanes, t.mesh)).metadata.uid).toBe(metadata.uid);

    await box.admin.create(ConfigMaps, { metadata: t.inMesh("theirs") });
    await t.remove();
    expect((await box.admin.get(Namespaces, { name: t.mesh.namespace })).metadata).toSatisfy(
      ({ deletionTimestamp, ownerReferences }) => !deletionTimestamp && !ownerReferences,
    );
    expect(await t.features()).toEqual([]);
    expect(await box.admin.find(ServiceMeshControlPlanes, t.mesh)).toBeUndefined();
    expect(await box.admin.find(OAuthClients, { name: `${t.namespace}-oauth2-client` })).toBeUndefined();
  });

  it("creates no control plane unless asked, and configures one that appears", async (context) => {
    const { expect } = context;
    const t = await kfDefTenant(box, context);
    const project = await box.tenant(context);
    await box.admin.patch(
      Namespaces,
      { name: project.namespace },
      { metadata: { labels: { "opendatahub.io/dashboard": "true" } } },
    );
    await t.submit(dashboard(t.plugin()));
    await t.reaches("Pending", "WaitingForMesh", /waiting for ServiceMeshControlPlane .* to exist/);
    expect(await box.admin.find(Namespaces, { name: t.mesh.namespace })).toBeUndefined();

    await preInstall(t);
    const evicted = { ...t.inMesh("evicted"), annotations: { "sandbox.slipway.dev/state": "failed" } };
    await box.admin.create(Pods, {
      metadata: evicted,
      spec: { restartPolicy: "Never", containers: [{ name: "a", image: "a" }] },
    });
    await t.available();
    expect(await t.features()).toEqual(MESH_FEATURES.slice(1));

    const [A, host] = [t.namespace, `${t.namespace}.apps.sandbox.localhost`];
    const selector = { istio: "ingressgateway" };
    const service = `authorino-mesh-authz-provider-authorino-authorization.${t.auth.namespace}.svc.cluster.local`;
    expect(await specAt(ServiceMeshControlPlanes, t.mesh)).toMatchObject({
      proxy: { injection: { autoInject: false } },
      gateways: {
        openshiftRoute: { enabled: false },
        ingress: { volumes: [{ volumeMount: { mountPath: `/etc/istio/${A}-oauth2-tokens` } }] },
      },
      techPreview: {
        meshConfig: {
          extensionProviders: [{ name: `${A}-odh-auth-provider`, envoyExtAuthzGrpc: { service, port: 50051 } }],
        },
      },
    });
    expect(await specAt(AuthorizationPolicies, t.inMesh(`${A}-odh-auth-policy`))).toEqual({
      selector: { matchLabels: selector },
      action: "CUSTOM",
      provider: { name: `${A}-odh-auth-provider` },
      rules: [
        {
          to: [
            {
              operation: {
                hosts: [host, `${host}:*`],
              },
            },
          ],
        },
      ],
    });
    const { configPatches } = await specAt(EnvoyFilters, t.inMesh("oauth2-ingress"));
    expect(configPatches[0].patch.value.transport_socket.typed_config.sni).toBe(
      "oauth-openshift.apps.sandbox.localhost",
    );
    expect(configPatches[1].patch.value.typed_config.config.pass_through_matcher.map(({ name }) => name)).toEqual([
      ":authority",
      "authorization",
      ":path",
      ":path",
    ]);
    expect(await specAt(EnvoyFilters, t.inMesh("propagate-token"))).toMatchObject({
      priority: 20,
      workloadSelector: { labels: selector },
    });
    expect(await specAt(IstioGateways, t.ref("odh-gateway"))).toMatchObject({
      selector,
      servers: [{ tls: { credentialName: CERTIFICATE } }, {}],
    });
    expect(await specAt(VirtualServices, t.ref("odh-dashboard"))).toMatchObject({
      hosts: [host],
      http: [{ rewrite: { uri: "/oauth/sign_out" } }, {}],
    });
    expect(await specAt(Routes, t.inMesh(`${A}-odh-gateway`))).toMatchObject({
      host,
      tls: { termination: "passthrough" },
    });
    for (const namespace of [A, t.auth.namespace]) {
      expect(await specAt(ServiceMeshMembers, { name: "default", namespace })).toEqual({ controlPlaneRef: t.mesh });
    }
    expect(await box.admin.list(Authorinos, t.auth)).toMatchObject([
      { spec: { clusterWide: true, authConfigLabelSelectors: "authorino/topic=odh" } },
    ]);
    expect((await box.admin.get(ConfigMaps, t.ref("service-mesh-refs"))).data).toEqual({
      CONTROL_PLANE_NAME: t.mesh.name,
      MESH_NAMESPACE: t.mesh.namespace,
    });
    for (const name of [A, project.namespace]) {
      expect((await box.admin.get(Namespaces, { name })).metadata.annotations).toMatchObject({
        "opendatahub.io/service-mesh": "true",
      });
    }

    await box.admin.create(OdhDashboardConfigs, {
      metadata: t.ref("late"),
      spec: { dashboardConfig: { disableInfo: true } },
    });
    await expect
      .poll(() => specAt(OdhDashboardConfigs, t.ref("late")), SLOW)
      .toEqual({ dashboardConfig: { disableInfo: true, disableServiceMesh: false } });

    await t.install(dashboard(t.plugin({}, { audiences: ["one", "two"] })));
    expect((await box.admin.get(ConfigMaps, t.ref("auth-refs"))).data).toEqual({
      AUTHORINO_LABEL: "authorino/topic=odh",
      AUTH_AUDIENCE: "one,two",
    });
    const { authentication, authorization } = await specAt(AuthConfigs, t.ref("odh-dashboard-protection"));
    expect(Object.values(authentication)).toMatchObject([{ kubernetesTokenReview: { audiences: ["one", "two"] } }]);
    expect(Object.values(authorization)).toMatchObject([
      { kubernetesSubjectAccessReview: { authorizationGroups: { selector: "auth.identity.user.groups" } } },
    ]);
  });

  it("shares a control plane with others' entries, but not with a second plugin", async (context) => {
    const { expect } = context;
    const [t, rival] = [await kfDefTenant(box, context), await kfDefTenant(box, context)];
    const volumes = [
      { volume: { secret: { secretName: "theirs" } }, volumeMount: { name: "theirs", mountPath: "/t" } },
    ];
    const extensionProviders = [{ name: "theirs", prometheus: {} }];
    await preInstall(t, { gateways: { ingress: { volumes } }, meshConfig: { extensionProviders } });
    await t.install(specOf("file:manifests", [], t.plugin({ installationMode: "minimal" })));
    expect(await t.features()).not.toContain("app-enable-service-mesh-in-dashboard");
    const patched = await specAt(ServiceMeshControlPlanes, t.mesh);
    expect(patched).toMatchObject({
      gateways: { ingress: { volumes: [...volumes, {}] } },
      meshConfig: { extensionProviders: [...extensionProviders, {}] },
    });
    expect(patched.techPreview).toBeUndefined();

    await rival.submit(dashboard(rival.plugin(t.mesh)));
    await rival.reaches("Degraded", "MeshConflict", new RegExp(`KfDef ${t.namespace}/platform was here first`));
    await rival.remove();
    expect([await rival.features(), await specAt(ServiceMeshControlPlanes, t.mesh)]).toEqual([[], patched]);

    const twin = await box.admin.create(KfDefs, { metadata: t.ref("twin"), spec: dashboard(t.plugin()) });
    await expect
      .poll(async () => (await box.admin.get(KfDefs, twin)).status?.conditions[0].reason, SLOW)
      .toBe("MeshConflict");
    await box.admin.delete(KfDefs, twin);
    await expect.poll(() => box.admin.find(KfDefs, twin), SLOW).toBeUndefined();
    expect(await specAt(ServiceMeshControlPlanes, t.mesh)).toEqual(patched);

    await t.submit(dashboard({ mesh: { mode: "Broken" } }));
    await t.reaches("Degraded", "InvalidSpec", /mesh.mode/);
    await t.remove();
    expect(await specAt(ServiceMeshControlPlanes, t.mesh)).toMatchObject({
      gateways: { ingress: { volumes } },
      meshConfig: { extensionProviders },
    });
    expect((await box.admin.get(Namespaces, { name: t.mesh.namespace })).status.phase).toBe("Active");
    expect(await box.admin.list(AuthorizationPolicies, t.mesh)).toEqual([]);
  });

  it("makes a certificate for its host only when asked, and renews it early", async (context) => {
    const { expect } = context;
    const t = await kfDefTenant(box, context);
    const [ref, host] = [t.inMesh(CERTIFICATE), `${t.namespace}.example.test`];
    const withCertificate = (certificate) => dashboard(t.plugin({ domain: "example.test", certificate }));
    await preInstall(t);
    await t.install(withCertificate({ generate: false }));
    expect(await box.admin.find(Secrets, ref)).toBeUndefined();

    await t.install(withCertificate({}));
    const secret = await box.admin.get(Secrets, ref);
    const [cert, key] = [secretValue(secret, "tls.crt"), secretValue(secret, "tls.key")];
    const server = createServer({ cert, key }, (socket) => socket.end());
    context.onTestFinished(() => void server.close());
    const port = await listen(server, { host: "127.0.0.1", port: 0 }, "TLS");
    const socket = connect({ host: "127.0.0.1", port, servername: host, ca: cert }).resume();
    await once(socket, "secureConnect");
    expect(socket.getPeerCertificate()).toMatchObject({ bits: 2048, subject: { O: "opendatahub-self-signed" } });

    const ageing = await issueCertificate({ commonName: "old", hosts: [host], lifetimeMs: 29 * 86_400_000 });
    await box.admin.patch(Secrets, ref, { data: secretData({ "tls.crt": ageing.cert, "tls.key": ageing.key }) });
    const daysLeft = async () => {
      const { validTo } = new X509Certificate(secretValue(await box.admin.get(Secrets, ref), "tls.crt"));
      return Math.round((Date.parse(validTo) - Date.now()) / 86_400_000);
    };
    await expect.poll(daysLeft, SLOW).toBe(365);

    await t.install(dashboard(undefined));
    expect([await t.features(), await box.admin.find(Secrets, ref)]).toEqual([[], undefined]);
  });
});

it("runs the example, writes nothing at rest or after a restart, and keeps the login through an outage", async (context) => {
  const { expect } = context;
  const t = await kfDefTenant(box, context);
  const { spec } = (await readDocument(packagePath("examples", "mesh", "kfdef.yaml"))) as Record<string, never>;
  Object.assign(spec.plugins[0].spec, t.plugin(spec.plugins[0].spec.mesh));
  await t.install(spec);
  const client = await box.admin.get(OAuthClients, { name: `${t.namespace}-oauth2-client` });
  const tokens = await box.admin.get(Secrets, t.inMesh(`${t.namespace}-oauth2-tokens`));
  expect(client.secret).toMatch(/^\w{32}$/);
  expect(secretValue(tokens, "token-secret.yaml")).toMatch(new RegExp(`inline_string: "?${client.secret}`));

  await box.operator.restart();
  const counted = async (pattern) =>
    [...(await box.operator.metrics()).matchAll(pattern)].reduce((sum, [, n]) => sum + Number(n), 0);
  // The pass that ends this wait has been through every feature and the application.
  await expect.poll(() => counted(/^slipway_mesh_preparations_total\{step="render"\} (\d+)/gm), SLOW).toBe(1);
  await box.admin.delete(Deployments, t.ref("odh-dashboard"));
  await expect.poll(() => box.admin.find(Deployments, t.ref("odh-dashboard")), SLOW).toBeDefined();
  await t.available();
  // Only the KfDef's status is written beside it, while the new pod starts.
  expect(await counted(/^rest_client_requests_total\{code="201",method="PATCH".*\} (\d+)/gm)).toBe(1);
  expect(await counted(/^rest_client_requests_total\{.*method="DELETE".*\} (\d+)/gm)).toBe(0);
  expect(await box.admin.get(Secrets, tokens)).toEqual(tokens);
  expect(await box.admin.get(OAuthClients, client)).toEqual(client);
  expect(box.operator.log()).not.toContain(client.secret);

  const input = JSON.stringify({ kind: "KfDef", metadata: t.self, spec });
  const diff = await box.cli(["mesh", "diff", "-f", "-", "--config", `${box.operator.launch.stem}.yaml`], { input });
  expect(diff).toEqual({ code: 0, stdout: "", stderr: "Nothing would change.\n" });

  box.mesh.oauthStatus = 503;
  await box.admin.patch(KfDefs, t.self, { metadata: { labels: { again: "yes" } } });
  await t.reaches("Degraded", "ApplyFailed", /OAuth discovery at .* answered 503/);
  expect(namesOf(await box.admin.list(EnvoyFilters, t.mesh))).toEqual(["oauth2-ingress", "propagate-token"]);
  box.mesh.oauthStatus = 200;

  await box.admin.delete(OssmResourceTrackers, { name: `${t.namespace}-shared-config-maps` });
  await box.admin.patch(OAuthClients, client, { secret: "changed" });
  await expect.poll(async () => (await box.admin.get(OAuthClients, client)).secret, SLOW).toBe(client.secret);
  await expect.poll(t.features, SLOW).toEqual(MESH_FEATURES);
  await t.available();
});
