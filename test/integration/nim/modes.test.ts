import { expect, it } from "vitest";
import { ConfigMaps } from "../../../src/api/core.js";
import { CustomResourceDefinitions } from "../../../src/api/crd.js";
import { InferenceServices } from "../../../src/api/kserve.js";
import { Accounts } from "../../../src/api/nim.js";
import { DataScienceClusterVersions, DscInitializationVersions } from "../../../src/api/open-data-hub.js";
import { connect } from "../../../src/index.js";
import { looseCrd } from "../../../src/sandbox/crds.js";
import { ngcModel } from "../../../src/sandbox/stand-ins/ngc-server.js";
import { useSandbox } from "../../support/sandbox.js";
import { conditions, NIM, nimTenant } from "./fixtures.js";

const sandbox = useSandbox({ ...NIM, platform: "kubernetes" });
const runtimeOf = async (t) => (await sandbox.admin.get(ConfigMaps, t.ref("nim-runtime"))).data["servingruntime.yaml"];
const catalog = (namespace) =>
  sandbox.admin.create(ConfigMaps, {
    metadata: { name: "nim-cm", namespace },
    data: { m: JSON.stringify(ngcModel("t", "m")) },
  });

it("keeps the runtime in a ConfigMap where there are no Templates, and deploys from it", async (context) => {
  const t = await nimTenant(sandbox, context);
  await t.setUp();
  expect((await t.account()).status.runtimeTemplate).toMatchObject({ kind: "ConfigMap", name: "nim-runtime" });
  const { nim } = await connect(t);
  await nim.deploy({ model: "phi-3-mini-4k-instruct", name: "phi" });
  expect(await sandbox.admin.find(InferenceServices, t.ref("phi"))).toBeDefined();
});

it("follows Open Data Hub into air-gapped mode and back", async (context) => {
  const [t, applications] = await Promise.all([nimTenant(sandbox, context), sandbox.tenant(context)]);
  await t.setUp();
  const shared = await catalog(applications.namespace);
  const [Clusters, Initializations] = [DataScienceClusterVersions[1], DscInitializationVersions[1]];
  const crds = [looseCrd(Clusters), looseCrd(Initializations)];
  await sandbox.installCrds(crds);
  context.onTestFinished(() => Promise.all(crds.map((crd) => sandbox.admin.delete(CustomResourceDefinitions, crd))));
  const airGap = (airGapped) =>
    sandbox.admin.apply(Clusters, {
      metadata: { name: "odh" },
      spec: { components: { kserve: { nim: { airGapped } } } },
    });
  await Promise.all([
    sandbox.admin.create(Initializations, {
      metadata: { name: "odh" },
      spec: { applicationsNamespace: applications.namespace },
    }),
    airGap(true),
  ]);

  await expect.poll(async () => (await t.account()).status.nimConfig.namespace).toBe(shared.metadata.namespace);
  expect(await runtimeOf(t)).not.toMatch(/NGC_API_KEY|imagePullSecrets/);
  await airGap(false);
  await expect.poll(() => runtimeOf(t)).toContain("NGC_API_KEY");
  await expect.poll(async () => (await t.account()).status.nimConfig.namespace).toBe(t.namespace);
  expect(t.calls("key check")).toHaveLength(2);
});

it("needs no key and calls nobody when air-gapped, and leaves the admin's catalog", async (context) => {
  await sandbox.changeSettings({ nim: { airGapped: true } });
  sandbox.ngc.calls = [];
  const t = await nimTenant(sandbox, context);
  await t.create();
  await expect.poll(t.statuses).toEqual(conditions("False", "True", "False", "True", "True"));
  const admins = await catalog(t.namespace);
  await t.ready();

  const { objects } = await (await connect(t)).nim.deploy({ model: "m", registry: "mirror.test:5000/", dryRun: true });
  expect(objects.map(({ kind }) => kind)).toEqual(["PersistentVolumeClaim", "ServingRuntime", "InferenceService"]);
  expect(objects[1].spec.containers[0].image).toBe("mirror.test:5000/nim/t/m:1.0.0");
  expect(JSON.stringify(objects)).not.toMatch(/NGC_API_KEY|imagePullSecrets/);

  await t.client.delete(Accounts, t.ref("nim"));
  await expect.poll(() => sandbox.admin.find(Accounts, t.ref("nim"))).toBeUndefined();
  expect([await sandbox.admin.get(ConfigMaps, admins), sandbox.ngc.calls]).toEqual([admins, []]);
});

it("takes outputs away when NIM is removed, and still lets an Account go", async (context) => {
  await sandbox.changeSettings({ nim: { airGapped: false } });
  const t = await nimTenant(sandbox, context);
  await t.setUp();
  await sandbox.changeSettings({ nim: { state: "removed" } });
  await expect.poll(t.statuses).toEqual(conditions(...Array(5).fill("Unknown")));
  expect(await t.outputs()).toEqual([]);
  await t.client.delete(Accounts, t.ref("nim"));
  await expect.poll(() => sandbox.admin.find(Accounts, t.ref("nim"))).toBeUndefined();
});
