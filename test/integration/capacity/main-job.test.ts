import { expect, it } from "vitest";
import { AppWrappers } from "../../../src/api/appwrapper.js";
import { Nodes } from "../../../src/api/core.js";
import { MachineSets } from "../../../src/api/machine-api.js";
import { CLAIM_LABEL, MachineClaims } from "../../../src/api/machine-claim.js";
import { MachineGrants, OWNER_LABEL } from "../../../src/api/machine-grant.js";
import { Pods } from "../../../src/api/pod.js";
import { useSandbox } from "../../support/index.js";
import { GPU, podTemplate, wrapper, wrapperUser } from "../../support/wrappers.js";

const box = useSandbox({ parts: ["queue", "capacity", "ray"] });

it("takes a GPU Ray cluster from request to machines returned", async (context) => {
  const user = await wrapperUser(box, context);
  const workers = { groupName: "gpu", replicas: 2, minReplicas: 2, maxReplicas: 2, rayStartParams: {} };
  const spec = {
    headGroupSpec: { rayStartParams: {}, template: podTemplate({ cpu: 1 }) },
    workerGroupSpecs: [{ ...workers, template: podTemplate({ cpu: 1, [GPU]: 1 }) }],
  };
  const cluster = { apiVersion: "ray.io/v1", kind: "RayCluster", metadata: { name: "train" }, spec };
  box.cloud.set("*", { bootMs: Number.POSITIVE_INFINITY });
  const { uid } = (await user.submit(wrapper("train", [cluster], { types: "m5.xlarge_g4dn.xlarge" }))).metadata;
  const owned = { labelSelector: `${OWNER_LABEL}=${uid}` };

  await expect.poll(() => user.cause("train")).toMatchObject({ reason: "WaitingForMachines" });
  await expect
    .poll(() => user.summary("train"))
    .toMatchObject({
      phase: "Provisioning",
      machines: [
        { type: "m5.xlarge", count: 1, ready: 0 },
        { type: "g4dn.xlarge", count: 2, ready: 0 },
      ],
    });
  box.cloud.reset();
  await expect.poll(() => user.status("train")).toMatchObject({ state: "Running", canrun: true, running: 3 });
  const nodes = await box.admin.list(Nodes, owned);
  const pods = await box.admin.list(Pods, { namespace: user.namespace });
  expect(pods.map((pod) => pod.spec.nodeName).sort()).toEqual(nodes.map((node) => node.metadata.name).sort());
  for (const node of nodes)
    expect(node.spec.taints).toContainEqual({ key: OWNER_LABEL, value: uid, effect: "NoSchedule" });
  expect(await box.operator.metrics()).toMatch(
    new RegExp(`slipway_machine_seconds_total{namespace="${user.namespace}",type="g4dn.xlarge"} \\d`),
  );

  // At rest, running every key again (as a change of settings does) changes nothing.
  const versions = async () => {
    const lists = await Promise.all([
      box.admin.list(AppWrappers, { namespace: user.namespace }),
      box.admin.list(MachineGrants, { fieldSelector: `metadata.name=grant-${uid}` }),
      box.admin.list(Nodes, owned),
      box.admin.list(MachineClaims),
    ]);
    return lists.flat().map(({ metadata }) => metadata.resourceVersion);
  };
  await expect.poll(async () => (await box.admin.get(MachineGrants, { name: `grant-${uid}` })).spec.started).toBe(true);
  await expect.poll(() => user.summary("train")).toMatchObject({ phase: "Ready" });
  const before = await versions();
  await box.changeSettings({ capacity: { maxMachines: 19 } });
  await box.changeSettings({ capacity: { maxMachines: 20 } });
  expect(await versions()).toEqual(before);

  await user.remove("train");
  await expect.poll(() => box.admin.find(MachineGrants, { name: `grant-${uid}` })).toBeUndefined();
  expect(await box.admin.list(Nodes, owned)).toEqual([]);
  await expect.poll(() => box.admin.list(MachineSets, { labelSelector: CLAIM_LABEL })).toEqual([]);
  await expect.poll(() => user.exists("train")).toBe(false);
  expect(box.operator.log()).not.toMatch(/"level":(50|"error")/);
});
