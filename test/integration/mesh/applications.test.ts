import { describe, expect, it } from "vitest";
import { ConfigMaps, Namespaces, PersistentVolumeClaims, Secrets, secretValue } from "../../../src/api/core.js";
import { CustomResourceDefinitions } from "../../../src/api/crd.js";
import { INSTANCE_ANNOTATION, KfDefs } from "../../../src/api/kfdef.js";
import { ClusterServiceVersions, Subscriptions } from "../../../src/api/olm.js";
import { OAuthClients } from "../../../src/api/openshift-login.js";
import { allow, ClusterRoles, RoleBindings, Roles } from "../../../src/api/rbac.js";
import { Routes } from "../../../src/api/route.js";
import { Deployments } from "../../../src/api/workloads.js";
import { defineKind, manifest } from "../../../src/kube/kind.js";
import { accessObjects } from "../../../src/operator/install/access.js";
import { parseSettings } from "../../../src/operator/settings.js";
import { looseCrd } from "../../../src/sandbox/crds.js";
import { findProgram } from "../../../src/sandbox/programs/find.js";
import { useSandbox } from "../../support/index.js";
import { kfDefTenant, MESH, SLOW } from "./fixtures.js";
import { application, configMap, specOf, tarballOf, useRepoServer } from "./repos.js";

const box = useSandbox(MESH);
const serve = useRepoServer();

const FILES = {
  ...application("web", [configMap("web", { colour: "red" })], {
    configMapGenerator: [{ name: "params", envs: ["params.env"] }],
    generatorOptions: { disableNameSuffixHash: true },
  }),
  "web/base/params.env": "size=small\n",
  ...application("jobs", [configMap("jobs")]),
};
const dataOf = async (ref) => (await box.admin.find(ConfigMaps, ref))?.data;
const clusterRole = (name, fields = {}) => manifest(ClusterRoles, { metadata: { name }, rules: [], ...fields });
const GENERATOR = "secret-generator.opendatahub.io";
const secretRequest = (name, type, more = {}) =>
  manifest(Secrets, {
    metadata: { name, annotations: { [`${GENERATOR}/name`]: "value", [`${GENERATOR}/type`]: type, ...more } },
  });

describe.concurrent("a KfDef", () => {
  it("removes the operator that its Subscription installed, and no other", async (context) => {
    const t = await kfDefTenant(box, context);
    await box.installCrds([Subscriptions, ClusterServiceVersions].map((kind) => looseCrd(kind)));
    const subscription = manifest(Subscriptions, { metadata: { name: "ours" } });
    await t.install(specOf(serve(tarballOf(application("app", [subscription]))).uri, ["app"]));
    for (const name of ["ours.v1", "theirs.v1"])
      await box.admin.create(ClusterServiceVersions, { metadata: t.ref(name) });
    await box.admin.patch(
      Subscriptions,
      t.ref("ours"),
      { status: { installedCSV: "ours.v1" } },
      { subresource: "status" },
    );
    await t.remove();
    const left = await box.admin.list(ClusterServiceVersions, { namespace: t.namespace });
    context.expect(left.map(({ metadata }) => metadata.name)).toEqual(["theirs.v1"]);
  });

  it("applies its applications, follows its spec, and fetches only when asked", async (context) => {
    const { expect } = context;
    const t = await kfDefTenant(box, context);
    const repo = serve(tarballOf(FILES));
    await t.install({ ...specOf(repo.uri, ["web", "jobs"]), plugins: [{ kind: "KfAwsPlugin" }] });
    const { metadata } = await box.admin.get(ConfigMaps, t.ref("jobs"));
    expect([metadata.annotations[INSTANCE_ANNOTATION], metadata.ownerReferences]).toEqual([
      `platform.${t.namespace}`,
      undefined,
    ]);
    const { status } = await box.admin.get(KfDefs, t.self);
    expect(status).toMatchObject({ conditions: [{ type: "Available" }], reposCache: [{ name: "manifests" }] });
    await expect.poll(t.events, SLOW).toEqual(expect.arrayContaining(["KfDefCreationSuccessful", "UnknownPlugin"]));

    await t.install(specOf(repo.uri, [{ path: "web", parameters: { size: "large" } }]));
    expect(await dataOf(t.ref("params"))).toEqual({ size: "large" });
    expect(await box.admin.find(ConfigMaps, t.ref("jobs"))).toBeUndefined();
    expect(repo.requests).toBe(1);

    repo.reply = tarballOf(application("web", [configMap("web", { shape: "round" })]));
    await t.install({ ...specOf(repo.uri, ["web"]), version: "2" });
    expect([await dataOf(t.ref("web")), repo.requests]).toEqual([{ shape: "round" }, 2]);
  });

  it("is Degraded by each kind of error, prunes nothing meanwhile, and recovers", async (context) => {
    const t = await kfDefTenant(box, context);
    const wrong = application("wrong", [configMap("bad_name")]);
    const { uri } = serve(tarballOf({ ...FILES, ...wrong }));
    await t.install(specOf(uri, ["web", "jobs"]));
    const flaky = serve(500);
    const cases = [
      [{ applications: [{ name: "web" }] }, "InvalidSpec", /applications\[0\].kustomizeConfig: is required/],
      [specOf(uri, [{ path: "web", overlays: ["nope"] }]), "RenderFailed", /^application web: .*no overlay "nope"/],
      [specOf(uri, ["wrong"]), "ApplyFailed", /^application wrong: ConfigMap .*bad_name/],
      [specOf(flaky.uri, ["web"]), "RepoFetchFailed", /^repo manifests: .* answered 500/],
    ] as const;
    for (const [spec, reason, message] of cases) {
      await t.submit(spec);
      await t.reaches("Degraded", reason, message);
      const { conditions } = (await box.admin.get(KfDefs, t.self)).status;
      context
        .expect(conditions.map(({ type, status }) => `${type}=${status}`))
        .toEqual(["Available=False", "Degraded=True"]);
      await box.admin.get(ConfigMaps, t.ref("jobs"));
    }
    flaky.reply = tarballOf(FILES);
    await t.available();
    context.expect(await box.admin.find(ConfigMaps, t.ref("jobs"))).toBeUndefined();
  });

  it("restores edited and deleted objects, except configurable ones", async (context) => {
    const t = await kfDefTenant(box, context);
    const tunable = configMap("tunable", { level: "1" }, { labels: { "opendatahub.io/configurable": "true" } });
    const objects = [tunable, configMap("web", { colour: "red" }), clusterRole(t.namespace)];
    await t.install(specOf(serve(tarballOf(application("web", objects))).uri, ["web"]));

    await box.admin.patch(ConfigMaps, t.ref("tunable"), { data: { level: "2" } });
    await box.admin.patch(ConfigMaps, t.ref("web"), { data: { colour: "blue" } });
    await context.expect.poll(() => dataOf(t.ref("web")), SLOW).toEqual({ colour: "red" });
    await box.admin.delete(ClusterRoles, { name: t.namespace });
    await context.expect.poll(() => box.admin.find(ClusterRoles, { name: t.namespace }), SLOW).toBeDefined();
    context.expect(await dataOf(t.ref("tunable"))).toEqual({ level: "2" });

    await box.admin.patch(ConfigMaps, t.ref("tunable"), {
      metadata: { labels: { "opendatahub.io/force-update": "true" } },
    });
    await context.expect.poll(() => dataOf(t.ref("tunable")), SLOW).toEqual({ level: "1" });
  });

  it("deletes in reverse with the repository gone, and only what is its own", async (context) => {
    const { expect } = context;
    const t = await kfDefTenant(box, context);
    const files = {
      ...application("first", [configMap("first"), configMap("disowned"), clusterRole(t.namespace)]),
      ...application("second", [configMap("second", {}, { finalizers: ["example.com/slow"] })]),
      "spaces/kustomization.yaml": { resources: ["all.yaml"] },
      "spaces/all.yaml": [t.namespace, t.mesh.namespace, t.auth.namespace].map((name) =>
        manifest(Namespaces, { metadata: { name } }),
      ),
    };
    await box.admin.create(Namespaces, { metadata: { name: t.mesh.namespace } });
    const repo = serve(tarballOf(files));
    await t.install(specOf(repo.uri, ["spaces", "first", "second"]));
    repo.reply = 404;

    await box.admin.delete(KfDefs, t.self);
    await t.reaches("Deleting", "WaitingForObject", /second: waiting for example.com\/slow/);
    await box.admin.get(ConfigMaps, t.ref("first"));
    await box.admin.patch(ConfigMaps, t.ref("disowned"), { metadata: { annotations: null } });
    await box.admin.patch(ConfigMaps, t.ref("second"), { metadata: { finalizers: null } });
    await t.gone();

    expect((await box.admin.list(ConfigMaps, t)).map(({ metadata }) => metadata.name)).toEqual(["disowned"]);
    expect(await box.admin.find(ClusterRoles, { name: t.namespace })).toBeUndefined();
    const isActive = async (name) => (await box.admin.find(Namespaces, { name }))?.status.phase === "Active";
    expect(await Promise.all([t.namespace, t.mesh.namespace, t.auth.namespace].map(isActive))).toEqual([
      true,
      true,
      false,
    ]);
    await expect.poll(t.events, SLOW).toContain("KfDefDeletionSuccessful");
  });

  it.for(["pruned", "deleted"])("keeps data, and all that it did not make, when %s", async (how, context) => {
    const { expect } = context;
    const t = await kfDefTenant(box, context);
    const spec = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } };
    const claim = (name) => manifest(PersistentVolumeClaims, { metadata: t.ref(name), spec });
    await box.admin.create(PersistentVolumeClaims, claim("before"));
    await box.admin.create(ConfigMaps, { metadata: t.ref("before") });
    const space = manifest(Namespaces, { metadata: { name: t.mesh.namespace } });
    const objects = [claim("before"), claim("made"), configMap("before", { a: "b" }), configMap("made"), space];
    const { uri } = serve(
      tarballOf({ "all/kustomization.yaml": { resources: ["all.yaml"] }, "all/all.yaml": objects }),
    );
    await t.install(specOf(uri, ["all"]));
    await box.admin.create(Secrets, { metadata: t.inMesh("a-users") });

    await (how === "pruned" ? t.install(specOf(uri, [])) : t.remove());
    const kept = [
      ...(await box.admin.list(PersistentVolumeClaims, t)),
      await box.admin.get(ConfigMaps, t.ref("before")),
      await box.admin.get(Namespaces, space),
    ];
    const marks = kept.map(({ metadata }) => metadata.deletionTimestamp ?? metadata.annotations[INSTANCE_ANNOTATION]);
    expect(marks).toEqual([undefined, undefined, undefined, undefined]);
    expect(await box.admin.find(ConfigMaps, t.ref("made"))).toBeUndefined();
    await expect.poll(t.events, SLOW).toContain("ObjectKept");
  });

  it("is Available only while its pods are ready", async (context) => {
    const t = await kfDefTenant(box, context);
    const specWith = (state) => {
      const metadata = { labels: { app: "web" }, annotations: { "sandbox.slipway.dev/state": state } };
      const template = { metadata, spec: { containers: [{ name: "web", image: "web" }] } };
      const spec = { selector: { matchLabels: metadata.labels }, template };
      const deployment = manifest(Deployments, { metadata: { name: "web" }, spec });
      return specOf(serve(tarballOf(application("web", [deployment]))).uri, ["web"]);
    };
    await t.submit(specWith("unready"));
    await t.reaches("Pending", "WaitingForPods", /^application web: Deployment .*web has 0 of 1 pods ready/);
    await t.install(specWith("running"));
  });

  it("cleans up outside its namespace when that is deleted", async (context) => {
    const t = await kfDefTenant(box, context);
    await t.install(specOf(serve(tarballOf(application("web", [clusterRole(t.namespace)]))).uri, ["web"]));
    await box.admin.delete(Namespaces, { name: t.namespace });
    await t.gone();
    context.expect(await box.admin.find(ClusterRoles, { name: t.namespace })).toBeUndefined();
  });

  it("applies a CRD with its instance, and keeps one that others use", async (context) => {
    const t = await kfDefTenant(box, context);
    const Shared = defineKind(`${t.namespace}.example.com/v1`, "Shared", "shareds");
    const Own = defineKind(`${t.namespace}.example.com/v1`, "Own", "owns", "Cluster");
    const [shared, own] = [Shared, Own].map((kind) => manifest(CustomResourceDefinitions, looseCrd(kind)));
    const instances = [Shared, Own].map((kind) => manifest(kind, { metadata: { name: "ours" } }));
    await t.install(specOf(serve(tarballOf(application("web", [...instances, shared, own]))).uri, ["web"]));
    await box.admin.get(Own, { name: "ours" });
    await box.admin.create(Shared, { metadata: t.ref("theirs") });

    await t.remove();
    context.expect((await box.admin.list(Shared)).map(({ metadata }) => metadata.name)).toEqual(["theirs"]);
    await context.expect.poll(() => box.admin.find(CustomResourceDefinitions, own), SLOW).toBeUndefined();
    await box.admin.delete(CustomResourceDefinitions, shared);
  });

  it("does not fight another KfDef for an object, and takes it over when that goes", async (context) => {
    const [first, second] = [await kfDefTenant(box, context), await kfDefTenant(box, context)];
    const specWith = (verb) => {
      const role = clusterRole(first.namespace, { rules: [allow([verb], ConfigMaps)] });
      return specOf(serve(tarballOf(application("web", [role]))).uri, ["web"]);
    };
    await first.install(specWith("get"));
    await second.submit(specWith("list"));
    await second.reaches("Degraded", "ApplyFailed", new RegExp(`belongs to KfDef ${first.namespace}/platform`));
    await first.remove();
    await second.available();
    context.expect((await box.admin.get(ClusterRoles, { name: first.namespace })).rules[0].verbs).toEqual(["list"]);
  });

  it("is not held up by others' slow repositories, which do not hold up their deletion either", async (context) => {
    const t = await kfDefTenant(box, context);
    const silent = serve(undefined);
    const stuck = Array.from({ length: 10 }, (_, index) => t.ref(`stuck-${index}`));
    for (const metadata of stuck) await box.admin.create(KfDefs, { metadata, spec: specOf(silent.uri, ["web"]) });
    await context.expect.poll(() => silent.requests, SLOW).toBe(10);
    await t.install(specOf(serve(tarballOf(FILES)).uri, ["web"]));
    const message = async () => (await box.admin.get(KfDefs, stuck[0])).status?.conditions[1].message;
    await context.expect.poll(message, SLOW).toBe("repo manifests: fetching");

    for (const ref of stuck) await box.admin.delete(KfDefs, ref);
    await context.expect.poll(() => box.admin.list(KfDefs, t), SLOW).toHaveLength(1);
  });

  it("generates secrets once, for its own Secrets alone", async (context) => {
    const { expect } = context;
    const t = await kfDefTenant(box, context);
    const name = `${t.namespace}-client`;
    const objects = [
      secretRequest("cookie", "random", { [`${GENERATOR}/complexity`]: "24" }),
      secretRequest(name, "oauth", { [`${GENERATOR}/oauth-client-route`]: "web" }),
      manifest(Routes, { metadata: { name: "web" }, spec: { to: { kind: "Service", name: "web" } } }),
    ];
    const { uri } = serve(tarballOf({ ...FILES, ...application("login", objects) }));
    const uninvited = secretRequest("uninvited", "random");
    await box.admin.create(Secrets, { metadata: { ...uninvited.metadata, namespace: t.namespace } });
    await box.admin.create(OAuthClients, { metadata: { name }, secret: "theirs" });
    await t.submit(specOf(uri, ["login"]));
    await t.reaches("Degraded", "ApplyFailed", /OAuthClient .* belongs to someone else/);
    const generated = async (source) =>
      secretValue(await box.admin.find(Secrets, t.ref(`${source}-generated`)), "value");
    const [cookie, token] = [await generated("cookie"), await generated(name)];
    expect(cookie).toMatch(/^[A-Za-z0-9]{24}$/);
    expect(Buffer.from(atob(token), "base64")).toHaveLength(16);

    await t.install(specOf(uri, ["jobs"]));
    expect((await box.admin.get(OAuthClients, { name })).secret).toBe("theirs");
    await box.admin.delete(OAuthClients, { name });
    await t.install(specOf(uri, ["login"]));
    const secret = await generated(name);
    await t.install(specOf(uri, ["login", "jobs"]));
    const redirectURIs = [`https://web-${t.namespace}.apps.sandbox.localhost`];
    expect(await box.admin.get(OAuthClients, { name })).toMatchObject({ secret, redirectURIs, grantMethod: "auto" });
    expect([await generated(name), await generated("uninvited")]).toEqual([secret, undefined]);
    expect((await box.admin.get(Secrets, t.ref("cookie-generated"))).metadata.ownerReferences).toMatchObject([
      { name: "cookie" },
    ]);
    await t.remove();
    expect(await box.admin.find(OAuthClients, { name })).toBeUndefined();
  });

  it("is created and changed only by a cluster admin", async (context) => {
    const { expect } = context;
    const t = await kfDefTenant(box, context);
    await box.admin.create(Roles, {
      metadata: t.ref("all"),
      rules: [{ apiGroups: ["*"], resources: ["*"], verbs: ["*"] }],
    });
    await box.admin.create(RoleBindings, {
      metadata: t.ref("all"),
      roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "Role", name: "all" },
      subjects: [{ kind: "User", name: t.user }],
    });
    const create = () => t.client.create(KfDefs, { metadata: t.self, spec: {} }).catch(({ message }) => message);
    await expect.poll(create, SLOW).toMatch(/takes cluster-admin rights/);
    await t.install({});
    await expect(t.client.patch(KfDefs, t.self, { spec: { version: "2" } })).rejects.toThrow(/cluster-admin/);
    await t.client.patch(KfDefs, t.self, { metadata: { labels: { team: "a" } } });
  });

  it("can be compared with the cluster by slipway mesh diff, which changes nothing", async (context) => {
    const { expect } = context;
    const t = await kfDefTenant(box, context);
    const repoWith = (password) => {
      const secret = { ...manifest(Secrets, { metadata: { name: "db" } }), stringData: { password } };
      return serve(tarballOf({ ...FILES, ...application("db", [secret]), ...application("new", [configMap("new")]) }))
        .uri;
    };
    const diff = async (spec) => {
      const input = JSON.stringify(manifest(KfDefs, { metadata: t.self, spec }));
      return box.cli(["mesh", "diff", "-f", "-", "--kustomize", await findProgram("kustomize")], { input });
    };
    const spec = specOf(repoWith("old"), ["db", "web", "jobs"]);
    await t.install(spec);
    expect(await diff(spec)).toEqual({ code: 0, stdout: "", stderr: "Nothing would change.\n" });

    const { stdout } = await diff(
      specOf(repoWith("new"), ["db", { path: "web", parameters: { size: "large" } }, "new"]),
    );
    expect(stdout.replaceAll(t.namespace, "A").split("\n")).toEqual([
      "+ ConfigMap A/new",
      "~ Secret A/db",
      '    data.password: "(hidden)" -> "(hidden)"',
      "~ ConfigMap A/params",
      '    data.size: "small" -> "large"',
      "- ConfigMap A/jobs",
      "",
    ]);
    expect(await dataOf(t.ref("params"))).toEqual({ size: "small" });
  });
});

it("keeps to the content that it first fetched through a restart, until its spec changes", async (context) => {
  const t = await kfDefTenant(box, context);
  const repo = serve(tarballOf(application("web", [configMap("web", { colour: "red" }), configMap("extra")])));
  await t.install(specOf(repo.uri, ["web"]));
  repo.reply = tarballOf(application("web", [configMap("web", { colour: "blue" })]));
  await box.operator.restart();
  await t.reaches("Degraded", "RepoFetchFailed", /at the first fetch.* change spec.version/);
  expect(await dataOf(t.ref("web"))).toEqual({ colour: "red" });
  await box.admin.get(ConfigMaps, t.ref("extra"));

  await t.install({ ...specOf(repo.uri, ["web"]), version: "2" });
  expect(await dataOf(t.ref("web"))).toEqual({ colour: "blue" });
});

it("is off by default, and gives its wide rights to its own account alone", async () => {
  const { core } = await parseSettings({});
  expect(core.parts).not.toContain("mesh");
  const objects = accessObjects(await parseSettings({ parts: [...core.parts, "mesh"] })) as Record<string, never>[];
  const isWide = ({ verbs }) => verbs.some((verb) => ["*", "escalate", "bind"].includes(verb));
  const wide = objects.filter(({ rules }) => rules?.some(isWide)).map(({ metadata }) => metadata.name);
  const holders = objects.filter(({ roleRef }) => wide.includes(roleRef?.name)).flatMap(({ subjects }) => subjects);
  expect(holders.map(({ name }) => name)).toEqual(["slipway-mesh"]);
});

it("applies no spec that its webhook has not seen, until an admin saves it", async (context) => {
  const [t, forged, old] = await Promise.all([1, 2, 3].map(() => kfDefTenant(box, context)));
  const spec = specOf(serve(tarballOf(FILES)).uri, ["web"]);
  await t.install(spec);
  const { annotations } = (await box.admin.get(KfDefs, t.self)).metadata;
  const conditions = [{ type: "Available", status: "True" }];

  await box.deploy({ parts: [] });
  // The API server takes a moment to forget the webhooks.
  await context.expect.poll(() => t.submit(specOf(spec.repos[0].uri, ["jobs"])), SLOW).toBeDefined();
  await box.admin.create(KfDefs, { metadata: { ...forged.self, annotations }, spec });
  await box.admin.create(KfDefs, { metadata: old.self, spec });
  await box.admin.patch(KfDefs, old.self, { status: { conditions } }, { subresource: "status" });
  await box.deploy(MESH);
  await old.available();
  for (const held of [t, forged]) await held.reaches("Pending", "Unreviewed", /kubectl annotate/);
  expect([await dataOf(forged.ref("web")), await box.admin.find(ConfigMaps, t.ref("jobs"))]).toEqual([
    undefined,
    undefined,
  ]);

  for (const held of [t, forged]) {
    await box.admin.patch(KfDefs, held.self, { metadata: { annotations: { "slipway.dev/reviewed": "yes" } } });
    await held.available();
  }
});
