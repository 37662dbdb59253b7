import { createServer } from "node:http";
import { it } from "vitest";
import { AuthConfigs, AuthConfigVersions, Authorinos } from "../../../src/api/authorino.js";
import { Namespaces, Secrets, secretData, secretValue } from "../../../src/api/core.js";
import { CustomResourceDefinitions } from "../../../src/api/crd.js";
import { OAuthClients } from "../../../src/api/openshift-login.js";
import { Routes } from "../../../src/api/route.js";
import { AuthorizationPolicies, EnvoyFilters, IstioCnis, Istios } from "../../../src/api/service-mesh.js";
import { Deployments } from "../../../src/api/workloads.js";
import { resourceName } from "../../../src/kube/kind.js";
import { looseCrd } from "../../../src/sandbox/crds.js";
import { listen, shutDown } from "../../../src/support/server.js";
import { useSandbox } from "../../support/index.js";
import { kfDefTenant, MESH, SLOW } from "./fixtures.js";
import { specOf } from "./repos.js";

const box = useSandbox({ ...MESH, platform: "kubernetes", dedicated: true });
const dashboard = (plugin) => specOf("file:manifests", ["odh-dashboard"], plugin);
const MINIMAL = { installationMode: "minimal", domain: "example.test" };

async function uninstall(context, kind) {
  const ref = { name: resourceName(kind) };
  await box.admin.delete(CustomResourceDefinitions, ref);
  await context.expect.poll(() => box.admin.find(CustomResourceDefinitions, ref), SLOW).toBeUndefined();
}

it("installs Istio and a gateway without OpenShift, and writes the AuthConfig that is served", async (context) => {
  const { expect } = context;
  const t = await kfDefTenant(box, context);
  await t.submit(dashboard(t.plugin({ installationMode: "minimal" })));
  await t.reaches("Degraded", "InvalidSpec", /mesh.domain is required/);

  const release = box.mesh.hold(t.mesh.namespace, "istiod");
  await t.submit(dashboard(t.plugin(MINIMAL)));
  await t.reaches("Pending", "WaitingForMesh", /waiting for Istio .*not all istiod pods are ready/);
  await box.changeSettings({ mesh: { readyTimeout: "1s" } });
  await t.reaches("Degraded", "MeshNotReady", /^feature control-plane-install-managed/);
  release();
  await t.available();

  expect((await box.admin.get(Istios, t.mesh)).spec).toMatchObject({
    namespace: t.mesh.namespace,
    values: {
      global: { proxy: { autoInject: "disabled" } },
      meshConfig: { extensionProviders: [{ name: `${t.namespace}-odh-auth-provider` }] },
    },
  });
  const { labels } = (await box.admin.get(Deployments, t.inMesh("istio-ingressgateway"))).spec.template.metadata;
  const [policy] = await box.admin.list(AuthorizationPolicies, t.mesh);
  expect(labels).toMatchObject((policy.spec.selector as { matchLabels: object }).matchLabels);
  expect((await box.admin.get(Namespaces, { name: t.namespace })).metadata.labels["istio.io/rev"]).toBe(t.mesh.name);
  expect(await box.admin.list(EnvoyFilters, t.mesh)).toEqual([]);
  expect(await box.admin.list(Secrets, t.mesh)).toMatchObject([{ type: "kubernetes.io/tls" }]);

  const authentication = async () =>
    (await box.admin.get(AuthConfigs, t.ref("odh-dashboard-protection"))).spec.authentication;
  // This API server's issuer, and so its audience, is its own address.
  const review = {
    kubernetesTokenReview: { audiences: ["https://kubernetes.default.svc", box.admin.connection.server] },
  };
  expect(await authentication()).toMatchObject({ "kubernetes-users": review });

  const endpoints = {
    authorization_endpoint: "https://login.example.test/a",
    token_endpoint: "https://tokens.example.test/t",
  };
  const provider = createServer((request, response) =>
    response
      .writeHead(request.url === "/.well-known/openid-configuration" ? 200 : 404)
      .end(JSON.stringify({ issuer, ...endpoints })),
  );
  const issuer = `http://127.0.0.1:${await listen(provider, { host: "127.0.0.1", port: 0 }, "OIDC discovery")}`;
  context.onTestFinished(() => shutDown(provider));
  const oidc = { issuer, clientId: "portal", clientSecretName: "oidc" };
  await t.submit(dashboard({ ...t.plugin(MINIMAL), auth: { ...t.auth, oidc } }));
  await t.reaches("Pending", "WaitingForObject", /the Secret .*oidc to hold clientSecret/);
  await box.admin.create(Secrets, { metadata: t.ref("oidc"), data: secretData({ clientSecret: "from-the-provider" }) });
  await t.available();
  const filter = JSON.stringify(await box.admin.get(EnvoyFilters, t.inMesh("oauth2-ingress")));
  for (const part of ['"client_id":"portal"', '["openid","email","profile"]', '"sni":"tokens.example.test"'])
    expect(filter).toContain(part);
  expect(filter).not.toContain("from-the-provider");
  const tokens = await box.admin.get(Secrets, t.inMesh(`${t.namespace}-oauth2-tokens`));
  expect(secretValue(tokens, "token-secret.yaml")).toContain("from-the-provider");
  expect(await authentication()).toMatchObject({
    "oidc-users": { ...review, credentials: { cookie: { name: "IdToken" } } },
  });

  await uninstall(context, AuthConfigs);
  await t.reaches("Degraded", "MissingOperator", /Authorino operator is not installed/);
  const oldest = AuthConfigVersions.at(-1);
  await box.installCrds([looseCrd(oldest)]);
  await t.available();
  const { spec } = await box.admin.get(oldest, t.ref("odh-dashboard-protection"));
  expect(spec).toMatchObject({
    identity: [{ kubernetes: {} }, { credentials: { in: "cookie" } }],
    denyWith: { unauthorized: { code: 403 } },
  });
  expect((await box.admin.list(Authorinos, t.auth))[0].spec.image).toMatch(/v0.13.0$/);

  await t.remove();
  expect([await box.admin.find(Istios, t.mesh), await t.features()]).toEqual([undefined, []]);
});

it("on OpenShift adds the CNI, and mounts the tokens in a gateway that it finds", async (context) => {
  const { expect } = context;
  const t = await kfDefTenant(box, context);
  await box.installCrds([IstioCnis, OAuthClients, Routes].map((kind) => looseCrd(kind)));
  const issuer = "https://login.example.test:6443";
  const document = { issuer, authorization_endpoint: `${issuer}/a`, token_endpoint: `${issuer}/t` };
  const discovery = createServer((_request, response) => response.end(JSON.stringify(document)));
  const port = await listen(discovery, { host: "127.0.0.1", port: 0 }, "OAuth discovery");
  context.onTestFinished(() => shutDown(discovery));
  await box.changeSettings({ mesh: { oauthDiscoveryUrl: `http://127.0.0.1:${port}/` } });

  const [ref, labels] = [t.inMesh("istio-ingressgateway"), { istio: "ingressgateway" }];
  const template = { metadata: { labels }, spec: { containers: [{ name: "istio-proxy", image: "theirs" }] } };
  await box.admin.create(Namespaces, { metadata: { name: t.mesh.namespace } });
  const theirs = await box.admin.create(Deployments, {
    metadata: ref,
    spec: { selector: { matchLabels: labels }, template },
  });
  await t.install(dashboard(t.plugin(MINIMAL)));

  const name = `${t.namespace}-oauth2-tokens`;
  expect((await box.admin.get(Deployments, ref)).spec.template.spec).toMatchObject({
    volumes: [{ name, secret: { secretName: name } }],
    containers: [{ image: "theirs", volumeMounts: [{ name, mountPath: `/etc/istio/${name}` }] }],
  });
  expect((await box.admin.get(IstioCnis, { name: "default" })).spec).toMatchObject({ namespace: "istio-cni" });
  expect(JSON.stringify(await box.admin.get(EnvoyFilters, t.inMesh("oauth2-ingress")))).toContain('"port_value":6443');
  await t.remove();
  expect((await box.admin.get(Deployments, ref)).spec).toEqual(theirs.spec);
});

it("says so when there is no mesh operator", async (context) => {
  const t = await kfDefTenant(box, context);
  await uninstall(context, Istios);
  await t.submit(dashboard(t.plugin(MINIMAL)));
  await t.reaches("Degraded", "MissingOperator", /neither Service Mesh 2 nor the Sail operator/);
});
