import { dirname } from "node:path";
import { expect, it } from "vitest";
import { AppWrappers } from "../../../src/api/appwrapper.js";
import { ConfigMaps, Nodes, Secrets, secretData } from "../../../src/api/core.js";
import { MachineGrants, OWNER_LABEL } from "../../../src/api/machine-grant.js";
import { Accounts } from "../../../src/api/nim.js";
import { Pods } from "../../../src/api/pod.js";
import { Cluster } from "../../../src/mesh/apply/cluster.js";
import { Inventory } from "../../../src/mesh/apply/inventory.js";
import { findProgram } from "../../../src/sandbox/programs/find.js";
import { readText } from "../../../src/support/files.js";
import { packagePath } from "../../../src/support/package.js";
import { CHART, helm } from "../../support/helm.js";
import { run, useSandbox } from "../../support/index.js";
import { GPU, job, wrapper, wrapperUser } from "../../support/wrappers.js";

const choice = { parts: ["queue", "capacity", "nim"] };
const box = useSandbox(choice);

it("leaves work running, and the documented steps release machines and finalizers", async (context) => {
  const user = await wrapperUser(box, context);
  await box.admin.create(Secrets, { metadata: user.ref("key"), data: secretData({ api_key: "nvapi-sandbox" }) });
  await box.admin.create(Accounts, { metadata: user.ref("nim"), spec: { apiKeySecret: { name: "key" } } });
  const { uid } = (
    await user.submit(wrapper("train", [job("train", { requests: { [GPU]: 1 } })], { types: "g4dn.xlarge" }))
  ).metadata;
  await expect.poll(() => user.status("train")).toMatchObject({ running: 1 });
  const nodes = () => box.admin.list(Nodes, { labelSelector: `${OWNER_LABEL}=${uid}` });

  // The sandbox runs the operator outside a pod, so Helm takes its objects over in order to remove them.
  await box.deploy({ parts: [] });
  const target = ["slipway", "-n", "slipway-system"];
  await helm(
    ["install", ...target, CHART, "--set", "image=none", "--take-ownership", "--force-conflicts"],
    box.adminKubeconfig,
  );
  await helm(["uninstall", ...target], box.adminKubeconfig);
  expect(await box.admin.list(Pods, user)).toMatchObject([{ status: { phase: "Running" } }]);
  expect(await nodes()).toHaveLength(1);
  await box.admin.create(AppWrappers, { ...wrapper("later", []), metadata: user.ref("later") });

  const inventory = await Inventory.of(new Cluster(box.admin, user.namespace), user.ref("platform"));
  await inventory.record([{ apiVersion: "v1", kind: "Service", name: "web" }]);
  const finalizers = async () =>
    [...(await box.admin.list(Accounts, user)), ...(await box.admin.list(ConfigMaps, user))].flatMap(
      ({ metadata }) => metadata.finalizers ?? [],
    );

  const steps = /## Uninstall[\s\S]*?```sh\n(for kind[\s\S]*?)```/.exec(
    await readText(packagePath("docs", "install.md")),
  )[1];
  const env = { PATH: `${dirname(await findProgram("kubectl"))}:${process.env.PATH}`, HOME: box.directory };
  expect(await finalizers()).toHaveLength(2);
  await run("sh", ["-c", steps], { kubeconfig: box.adminKubeconfig, env });
  expect(await finalizers()).toEqual([]);

  await box.deploy({ ...choice, settings: { capacity: { releaseAll: true } } });
  await expect.poll(() => box.admin.list(MachineGrants)).toEqual([]);
  expect(await nodes()).toEqual([]);
  await expect.poll(async () => (await user.get("train")).metadata.finalizers ?? []).toEqual([]);
});
