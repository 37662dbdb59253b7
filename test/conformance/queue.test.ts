import { expect, it } from "vitest";
import { AppWrappers, AppWrappersV1beta2 } from "../../src/api/appwrapper.js";
import { Nodes } from "../../src/api/core.js";
import { CustomResourceDefinitions } from "../../src/api/crd.js";
import { OWNER_LABEL } from "../../src/api/machine-grant.js";
import { causeOf } from "../../src/api/reasons.js";
import { appWrapperCrd } from "../../src/queue/crd.js";
import { looseCrd } from "../../src/sandbox/crds.js";
import { readDocument } from "../../src/support/documents.js";
import { samplePath, useSandbox } from "../support/index.js";

const box = useSandbox({ parts: ["queue", "capacity"], dedicated: true });
const sample = (name) => readDocument(samplePath("capacity", name));
const submit = async (name, namespace) => {
  const wrapper = await sample(name);
  return box.admin.create(
    AppWrappers,
    { ...wrapper, metadata: { namespace, ...wrapper.metadata } },
    { fieldValidation: "Strict" },
  );
};
const statusOf = (wrapper) => async () => (await box.admin.get(AppWrappers, wrapper)).status;

it.each([
  ["mcad-deployment.yaml", 2],
  ["mcad-job-requeuing.yaml", 1],
])("runs %s", async (name, running) => {
  const wrapper = await submit(name, "default");
  await expect.poll(statusOf(wrapper)).toMatchObject({ state: "Running", canrun: true, running });
});

it("buys one machine of each type for InstaScale's sample", async () => {
  await box.cloud.addMachineSet("large", "m5.4xlarge");
  const wrapper = await submit("instascale-two-jobs.yaml", "default");
  await expect.poll(statusOf(wrapper)).toMatchObject({ running: 2 });
  const nodes = await box.admin.list(Nodes, { labelSelector: `${OWNER_LABEL}=${wrapper.metadata.uid}` });
  expect(nodes.map(({ metadata }) => metadata.labels["node.kubernetes.io/instance-type"]).sort()).toEqual([
    "g4dn.xlarge",
    "m5.4xlarge",
  ]);
});

async function replaceCrd(install) {
  for (const wrapper of await box.admin.list(AppWrappers)) await box.admin.delete(AppWrappers, wrapper);
  await box.admin.delete(CustomResourceDefinitions, appWrapperCrd);
  await expect.poll(() => box.admin.find(CustomResourceDefinitions, appWrapperCrd)).toBeUndefined();
  await install();
}

it("accepts the CodeFlare SDK's wrapper on our own CRD under strict validation, and waits for its affinity", async (context) => {
  await replaceCrd(() => box.admin.create(CustomResourceDefinitions, appWrapperCrd));
  await box.tenant(context, { namespace: "ns" });
  const wrapper = await sample("sdk-raycluster-appwrapper.yaml");
  // The sandbox's KubeRay serves only ray.io/v1.
  wrapper.spec.resources.GenericItems[0].generictemplate.apiVersion = "ray.io/v1";
  await expect.poll(() => box.admin.create(AppWrappers, wrapper, { fieldValidation: "Strict" })).toBeDefined();
  await expect
    .poll(async () => causeOf(await box.admin.get(AppWrappers, wrapper)))
    .toMatchObject({
      reason: "NoMatchingNode",
      message: expect.stringContaining("affinity on unit-test-cluster"),
    });
});

it("stands aside where the cluster has v1beta2", async () => {
  const sleeps = () => box.operator.log().match(/"controller":"queue".*controller sleeps/g)?.length ?? 0;
  const before = sleeps();
  await replaceCrd(() => box.installCrds([looseCrd(AppWrappersV1beta2)]));
  const { metadata, ...rest } = await sample("v1beta2-wrapped-job.yaml");
  const stored = await box.admin.create(AppWrappersV1beta2, {
    ...rest,
    metadata: { ...metadata, namespace: "default" },
  });
  await expect.poll(sleeps).toBeGreaterThan(before);
  await box.operator.restart();
  await expect.poll(sleeps).toBeGreaterThan(before + 1);
  expect(await box.admin.get(AppWrappersV1beta2, stored)).toEqual(stored);
});
