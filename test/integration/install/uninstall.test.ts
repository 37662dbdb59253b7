import { expect, it } from "vitest";
import { MutatingWebhookConfigurations, ValidatingWebhookConfigurations } from "../../../src/api/admission.js";
import { AppWrappers } from "../../../src/api/appwrapper.js";
import { ConfigMaps, Nodes, Secrets, secretData } from "../../../src/api/core.js";
import { OWNER_LABEL } from "../../../src/api/machine-grant.js";
import { Accounts } from "../../../src/api/nim.js";
import { Pods } from "../../../src/api/pod.js";
import { Deployments } from "../../../src/api/workloads.js";
import { Cluster } from "../../../src/mesh/apply/cluster.js";
import { Inventory } from "../../../src/mesh/apply/inventory.js";
import { parseDocuments } from "../../../src/support/documents.js";
import { CHART, helmWithHooks } from "../../support/helm.js";
import { useSandbox } from "../../support/index.js";
import { GPU, job, wrapper, wrapperUser } from "../../support/wrappers.js";

const choice = { parts: ["queue", "capacity", "nim"] };
const box = useSandbox(choice);

const namespace = "slipway-system";

it("stops while machines are held, returns them when told to, and then leaves no finalizer", async (context) => {
  const user = await wrapperUser(box, context);
  await box.admin.create(Secrets, { metadata: user.ref("key"), data: secretData({ api_key: "nvapi-sandbox" }) });
  await box.admin.create(Accounts, { metadata: user.ref("nim"), spec: { apiKeySecret: { name: "key" } } });
  const { uid } = (
    await user.submit(wrapper("train", [job("train", { requests: { [GPU]: 1 } })], { types: "g4dn.xlarge" }))
  ).metadata;
  await user.submit(wrapper("small", [job("small")]));
  for (const name of ["train", "small"]) await expect.poll(() => user.status(name)).toMatchObject({ running: 1 });
  const nodes = () => box.admin.list(Nodes, { labelSelector: `${OWNER_LABEL}=${uid}` });
  const inventory = await Inventory.of(new Cluster(box.admin, user.namespace), user.ref("platform"));
  await inventory.record([{ apiVersion: "v1", kind: "Service", name: "web" }]);
  const finalizers = async () =>
    (await Promise.all([Accounts, ConfigMaps, AppWrappers].map((kind) => box.admin.list(kind, user))))
      .flat()
      .flatMap(({ metadata }) => metadata.finalizers ?? []);

  // The sandbox runs the operator outside a pod, so Helm takes its objects over in order to remove them.
  await box.deploy({ parts: [] });
  const install = ["install", "slipway", CHART, "--set", "image=none", "--take-ownership", "--force-conflicts"];
  await helmWithHooks(box, namespace, install);
  const held = `still held: 1 g4dn.xlarge for AppWrapper ${user.namespace}/train`;
  const turnOff = ["upgrade", "slipway", CHART, "--reuse-values", "--set", "parts.capacity=false"];
  await expect(helmWithHooks(box, namespace, turnOff)).rejects.toThrow(held);
  await expect(helmWithHooks(box, namespace, ["uninstall", "slipway"])).rejects.toThrow(held);
  expect(await box.cli(["uninstall"])).toMatchObject({ code: 1, stdout: "", stderr: expect.stringContaining(held) });
  await box.admin.get(Deployments, { name: "slipway", namespace });
  expect([(await nodes()).length, (await finalizers()).length]).toEqual([1, 3]);

  // The chart's webhooks call a Service, and the sandbox's call a URL.
  for (const kind of [ValidatingWebhookConfigurations, MutatingWebhookConfigurations]) {
    for (const configuration of await box.admin.list(kind)) await box.admin.delete(kind, configuration);
  }
  const uninstalled = box.cli(["uninstall", "--return-machines"]);
  const settings = async () => {
    const { data } = await box.admin.get(ConfigMaps, { name: "slipway-settings", namespace });
    return parseDocuments(data["settings.yaml"], "settings")[0];
  };
  await expect.poll(settings).toEqual({ capacity: { releaseAll: true } });
  // In a pod, the kubelet would bring the changed ConfigMap to the operator.
  await box.deploy({ ...choice, settings: await settings() });
  expect(await uninstalled).toMatchObject({ code: 0, stdout: expect.stringContaining("/train returned") });
  await helmWithHooks(box, namespace, ["uninstall", "slipway"]);

  expect([await nodes(), await finalizers()]).toEqual([[], []]);
  expect(await box.admin.list(Pods, { ...user, labelSelector: "job-name=small" })).toMatchObject([
    { status: { phase: "Running" } },
  ]);
});
