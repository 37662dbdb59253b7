import { expect, it, vi } from "vitest";
import { MutatingWebhookConfigurations, ValidatingWebhookConfigurations } from "../../../src/api/admission.js";
import { AppWrappers } from "../../../src/api/appwrapper.js";
import { Namespaces } from "../../../src/api/core.js";
import { CustomResourceDefinitions } from "../../../src/api/crd.js";
import { ACCOUNT_FINALIZER, Accounts } from "../../../src/api/nim.js";
import { Pods } from "../../../src/api/pod.js";
import { ClusterRoles, userMay } from "../../../src/api/rbac.js";
import { Deployments } from "../../../src/api/workloads.js";
import { looseCrd } from "../../../src/sandbox/crds.js";
import { CHART, helmWithHooks, valuesFile } from "../../support/helm.js";
import { runCli, useControlPlane } from "../../support/index.js";

const plane = useControlPlane({ dedicated: true, controllers: true });
const namespace = "slipway-system";
const image = "registry.test/slipway:1";
const release = (verb, values) =>
  helmWithHooks(plane, namespace, [verb, "slipway", CHART, "-f", valuesFile({ image, ...values })]);
const names = async (kind) =>
  (await plane.admin.list(kind, { metadataOnly: true }))
    .map(({ metadata }) => metadata.name)
    .filter((name) => !name.startsWith("system:"));
const mayReadEverySecret = () =>
  userMay(
    plane.admin,
    { username: `system:serviceaccount:${namespace}:slipway` },
    { verb: "list", group: "", resource: "secrets" },
  );
let upstream;

it("installs beside an upstream CRD, and leaves it as it is", async () => {
  await plane.admin.create(Namespaces, {
    metadata: { name: namespace, labels: { "pod-security.kubernetes.io/enforce": "restricted" } },
  });
  await plane.installCrds([looseCrd({ ...AppWrappers, version: "v1beta2" })]);
  upstream = await plane.admin.get(CustomResourceDefinitions, { name: "appwrappers.workload.codeflare.dev" });
  await release("install", { parts: { nim: false, ray: false } });
  expect((await plane.admin.get(CustomResourceDefinitions, upstream)).spec).toEqual(upstream.spec);
  expect(await names(CustomResourceDefinitions)).toContain("machinegrants.slipway.dev");
  expect(await names(CustomResourceDefinitions)).not.toContain("accounts.nim.opendatahub.io");
});

it("has a pod that the restricted Pod Security level admits", async () => {
  const { spec } = (await plane.admin.get(Deployments, { name: "slipway", namespace })).spec.template;
  const create = (changes) =>
    plane.admin.create(
      Pods,
      { metadata: { name: "probe", namespace }, spec: { ...spec, ...changes } },
      { dryRun: true },
    );
  // The quota for its priority class admits pods once it has a status.
  await expect.poll(() => create({})).toBeDefined();
  await expect(create({ securityContext: {} })).rejects.toThrow("violates PodSecurity");
});

it("gives a part its rights, CRD and webhook on upgrade, and takes the rights back when it is off", async () => {
  expect(await mayReadEverySecret()).toBe(false);
  await release("upgrade", { parts: { nim: true, ray: false } });
  await expect.poll(mayReadEverySecret).toBe(true);
  expect(await names(ValidatingWebhookConfigurations)).toContain("slipway-nim");

  // No operator runs here to answer the webhook.
  await plane.admin.patch(ValidatingWebhookConfigurations, { name: "slipway-nim" }, [
    { op: "replace", path: "/webhooks/0/matchConditions/0/expression", value: "false" },
  ]);
  const create = () =>
    plane.admin.create(Accounts, {
      metadata: { name: "nim", namespace, finalizers: [ACCOUNT_FINALIZER] },
      spec: { apiKeySecret: { name: "key" } },
    });
  const account = await vi.waitFor(create, 30_000);
  await release("upgrade", { parts: { nim: false, ray: false } });
  expect((await plane.admin.get(Accounts, account)).metadata.finalizers).toBeUndefined();
  await expect.poll(mayReadEverySecret).toBe(false);
  expect(await names(ValidatingWebhookConfigurations)).not.toContain("slipway-nim");
  expect(await names(CustomResourceDefinitions)).toContain("accounts.nim.opendatahub.io");
});

it("keeps the CA that the operator gave its webhooks through an upgrade", async () => {
  const configuration = { name: "slipway-queue" };
  const caBundle = btoa(plane.ca);
  await plane.admin.patch(ValidatingWebhookConfigurations, configuration, [
    { op: "add", path: "/webhooks/0/clientConfig/caBundle", value: caBundle },
  ]);
  await release("upgrade", { image: "registry.test/slipway:2" });
  expect(
    (await plane.admin.get(ValidatingWebhookConfigurations, configuration)).webhooks[0].clientConfig.caBundle,
  ).toBe(caBundle);
});

it("uninstalls to no webhook and no role, but keeps the CRDs, and installs again", async () => {
  const crds = await names(CustomResourceDefinitions);
  await helmWithHooks(plane, namespace, ["uninstall", "slipway"]);
  expect([...(await names(ValidatingWebhookConfigurations)), ...(await names(MutatingWebhookConfigurations))]).toEqual(
    [],
  );
  expect((await names(ClusterRoles)).filter((name) => name.startsWith("slipway"))).toEqual([]);
  expect(await names(CustomResourceDefinitions)).toEqual(crds);
  await release("install", {});
  await helmWithHooks(plane, namespace, ["uninstall", "slipway"]);
});

it("installs from slipway manifests with kubectl, which overwrites no CRD either", async () => {
  const crds = await plane.kubectl(["create", "-f", "-"], { input: (await runCli(["manifests", "--crds"])).stdout });
  expect(crds.stderr).toContain('"appwrappers.workload.codeflare.dev" already exists');
  const input = (await runCli(["manifests", "--image", image])).stdout;
  expect(await plane.kubectl(["apply", "--server-side", "--validate=strict", "-f", "-"], { input })).toMatchObject({
    code: 0,
    stderr: "",
  });
  expect((await plane.admin.get(Deployments, { name: "slipway", namespace })).spec.replicas).toBe(2);
  expect((await plane.admin.get(CustomResourceDefinitions, upstream)).spec).toEqual(upstream.spec);
});

it("takes a part, and then all, out of that install with slipway uninstall", async () => {
  const uninstall = (...flags) => runCli(["--kubeconfig", plane.adminKubeconfig, "uninstall", ...flags]);
  expect((await uninstall("-n", "default")).stderr).toContain(`installed in ${namespace}, not in default`);
  expect((await uninstall("--dry-run")).stdout).toContain(`Deployment ${namespace}/slipway deleted (dry run)`);
  expect(await uninstall("--parts", "nim")).toMatchObject({ code: 0 });
  expect(await names(ValidatingWebhookConfigurations)).toSatisfy(
    (left) => left.includes("slipway-queue") && !left.includes("slipway-nim"),
  );
  expect((await names(ClusterRoles)).filter((name) => name.startsWith("slipway-nim"))).toEqual([]);
  expect(await names(Deployments)).toEqual(["slipway"]);

  expect(await uninstall()).toMatchObject({ code: 0 });
  const input = (await runCli(["manifests", "--image", image])).stdout;
  const left = await plane.kubectl(["get", "--ignore-not-found", "-o", "name", "-f", "-"], { input });
  expect(left.stdout).toBe(`namespace/${namespace}\n`);
  expect(await names(CustomResourceDefinitions)).toContain("accounts.nim.opendatahub.io");
});
