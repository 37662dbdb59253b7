import { expect, it } from "vitest";
import { ConfigMaps } from "../../src/api/core.js";
import { INSTANCE_ANNOTATION } from "../../src/api/kfdef.js";
import { defineKind } from "../../src/kube/kind.js";
import { loadKfDef, renderKfDef } from "../../src/mesh/client.js";
import { meshSettings } from "../../src/mesh/settings.js";
import { parseDefinition } from "../../src/mesh/spec.js";
import { looseCrd } from "../../src/sandbox/crds.js";
import { findProgram } from "../../src/sandbox/programs/find.js";
import { kfDefTenant } from "../integration/mesh/fixtures.js";
import { specOf } from "../integration/mesh/repos.js";
import { samplePath, useSandbox } from "../support/index.js";

const localRoot = samplePath("mesh");
const box = useSandbox({ parts: ["mesh"], settings: { mesh: { localRoot } } });
const URI = "file:odh-manifests-subset.tar.gz";
const sample = (name) => loadKfDef(samplePath("mesh", `kfdef-${name}.yaml`), { fallback: "team" });

async function render(spec): Promise<Record<string, never>[]> {
  const settings = meshSettings.parse({ localRoot, kustomize: await findProgram("kustomize") });
  const kfdef = { metadata: { name: "odh", namespace: "team" }, spec };
  const options = { settings, signal: new AbortController().signal };
  return (await renderKfDef(kfdef, { platform: "openshift", domain: "apps.test" }, options)).objects as never;
}

it.each(["odh-core", "odh-mesh", "codeflare-stack", "two-repos"])("accepts the published KfDef %s", async (name) => {
  const kfdef = await sample(name);
  expect(parseDefinition(kfdef).applications).toHaveLength(kfdef.spec.applications.length);
});

it("renders every application of Open Data Hub's mesh KfDef, with its variables filled in", async () => {
  const { spec } = await sample("odh-mesh");
  for (const application of spec.applications) {
    const objects = await render({ repos: [{ name: "manifests", uri: URI }], applications: [application] });
    expect(objects.length, application.name).toBeGreaterThan(1);
    expect(JSON.stringify(objects), application.name).not.toMatch(/\$\((namespace|odh-[\w-]+)\)/);
  }
  const images = (overlays) => render(specOf(URI, [{ path: "notebook-images", overlays }]));
  expect((await images(["additional"])).length - (await images([])).length).toBe(4);
});

it("gives the dashboard one Deployment with the patches of both overlays", async () => {
  const deploymentWith = async (overlays) => {
    const objects = await render(specOf(URI, [{ path: "odh-dashboard", overlays }]));
    const deployments = objects.filter(({ kind }) => kind === "Deployment");
    expect(deployments).toHaveLength(1);
    return deployments[0].spec.template.spec.containers;
  };
  const [plain, dev, mesh, both] = await Promise.all(
    [[], ["dev"], ["service-mesh"], ["service-mesh", "dev"]].map(deploymentWith),
  );
  expect(dev[0].livenessProbe).not.toEqual(plain[0].livenessProbe);
  expect(mesh[0].image).not.toEqual(plain[0].image);
  expect(both).toMatchObject([{ livenessProbe: dev[0].livenessProbe, image: mesh[0].image }]);
});

it("applies odh-common", async (context) => {
  // OLM's CRD is not among the real ones.
  const OperatorGroups = defineKind("operators.coreos.com/v1", "OperatorGroup", "operatorgroups");
  await box.installCrds([looseCrd(OperatorGroups)]);
  const t = await kfDefTenant(box, context);
  await t.install(specOf(URI, ["odh-common"]));
  const metadata = { annotations: { [INSTANCE_ANNOTATION]: `platform.${t.namespace}` } };
  expect(await box.admin.get(ConfigMaps, t.ref("odh-common-config"))).toMatchObject({
    metadata,
    data: { namespace: t.namespace },
  });
  expect(await box.admin.list(OperatorGroups, t)).toMatchObject([{ metadata }]);
});
