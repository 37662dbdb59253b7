import { beforeAll, describe, expect, it } from "vitest";
import { AppWrappers } from "../../../src/api/appwrapper.js";
import { ConfigMaps, CoreEvents, Namespaces, Nodes } from "../../../src/api/core.js";
import { MachineSets, Machines } from "../../../src/api/machine-api.js";
import { CLAIM_LABEL, MachineClaims } from "../../../src/api/machine-claim.js";
import { MachineGrants, OWNER_LABEL } from "../../../src/api/machine-grant.js";
import { ResourceQuotas } from "../../../src/api/quota.js";
import { timestamp } from "../../../src/kube/time.js";
import { awsMachineSet } from "../../../src/sandbox/stand-ins/machine-sets.js";
import { uniqueName, useSandbox } from "../../support/index.js";
import { GPU, job, wrapper, wrapperUser } from "../../support/wrappers.js";
import { connectOcm, machineSetStock, ocmStock, SIZE } from "./backends.js";

const box = useSandbox({ parts: [] });
const deploy = (capacity) => box.deploy({ parts: ["queue", "capacity"], settings: { capacity } });
const namespace = "openshift-machine-api";
const INSTASCALE = "instascale.codeflare.dev";

async function setUp(context, stock = undefined) {
  const own = stock ?? (await machineSetStock(box));
  context.onTestFinished(async () => void (await own.remove()));
  const user = await wrapperUser(box, context);
  const gang = (name, { pods = 1, gpus = 1, pod = {} } = {}) => {
    const nodeSelector = { "node.kubernetes.io/instance-type": own.type };
    return wrapper(name, [job(name, { pods, requests: { [GPU]: gpus }, pod: { nodeSelector, ...pod } })], {
      types: own.type,
    });
  };
  return { expect: context.expect, user, stock: own, gang, ask: (name, options?) => user.submit(gang(name, options)) };
}

/** A wrapper as MCAD and InstaScale leave it. Call it while the operator's capacity part is off. */
async function inherited(user, made) {
  const stored = await user.submit({
    ...made,
    metadata: { ...made.metadata, finalizers: [`${INSTASCALE}/finalizer`] },
  });
  const status = { state: "Running", canrun: true, sender: "mcad", conditions: null };
  await expect.poll(() => user.state(made.metadata.name)).toBeDefined();
  return box.admin.patch(AppWrappers, stored, { status }, { subresource: "status" });
}

describe("with the default strategy", () => {
  beforeAll(() => deploy({ retryDelay: "1s", retries: 1, releaseTimeout: "1s" }));

  it.concurrent("uses one set of three, and moves to the next after a stock-out", async (context) => {
    const { expect, user, stock, ask } = await setUp(context);
    for (const zone of ["b", "c"]) {
      const set = await box.cloud.addMachineSet(`${stock.type}-${zone}`, stock.type, SIZE, {
        zone: `us-east-1${zone}`,
      });
      context.onTestFinished(async () => void (await box.admin.delete(MachineSets, set)));
    }
    box.cloud.set(`${stock.type}/us-east-1a`, { stockOut: "failed" });
    await ask("w");
    await expect.poll(() => user.status("w")).toMatchObject({ running: 1 });
    const [clone, ...more] = (await box.admin.list(MachineSets, { labelSelector: CLAIM_LABEL })).filter(
      ({ metadata, spec }) => metadata.name.startsWith(stock.type) && spec.replicas > 0,
    );
    expect([clone.metadata.name, more]).toEqual([expect.stringContaining(`${stock.type}-b-sw-`), []]);
    expect(Object.values(clone.spec.selector.matchLabels)).toContain(clone.metadata.name);
    expect(await stock.ordered()).toBe(1);
  });

  it.concurrent("gives up on a Machine that is stuck, and says why", async (context) => {
    const { expect, user, stock, ask } = await setUp(context, await machineSetStock(box, "provisioning"));
    stock.setSoldOut(true);
    const { uid } = (await ask("w", { pods: 2 })).metadata;
    const message = expect.stringContaining("InsufficientInstanceCapacity");
    for (const attempt of [1, 2]) {
      await expect.poll(() => user.summary("w")).toMatchObject({ phase: "Provisioning", attempt, message });
      const booting = async () =>
        (await box.admin.list(MachineClaims)).find(
          ({ spec: { machines } }) => machines[0].holder?.owner.uid === uid && !machines[0].release,
        );
      await expect.poll(booting).toMatchObject({ status: { message } });
      await box.admin.patch(MachineClaims, await booting(), { spec: { deadline: timestamp() } });
    }
    await expect.poll(() => user.summary("w")).toMatchObject({ phase: "Failed", reason: "ProvisioningTimeout" });
    await expect.poll(() => user.cause("w")).toMatchObject({ reason: "MachinesFailed", message });
    await expect.poll(stock.machines).toEqual([]);
  });

  it.concurrent("buys nothing for pods that cannot fit, an unknown type, no label, or too little quota", async (context) => {
    const { expect, user, stock, ask, gang } = await setUp(context);
    await user.submit({ ...gang("plain"), metadata: { name: "plain" } });
    await user.submit({ ...gang("typo"), metadata: { name: "typo", labels: { orderedinstance: "g4dn.xlarg" } } });
    await ask("seven", { gpus: 7 });
    await expect.poll(() => user.summary("seven")).toMatchObject({ phase: "Failed", reason: "MachineTooSmall" });
    await expect
      .poll(() => user.summary("typo"))
      .toMatchObject({ message: expect.stringContaining('Did you mean "g4dn.xlarge"') });
    const quota = await box.admin.create(ResourceQuotas, { metadata: user.ref("q"), spec: { hard: { pods: "0" } } });
    await expect.poll(async () => (await box.admin.get(ResourceQuotas, quota)).status?.used).toBeDefined();
    await ask("over");
    await expect.poll(() => user.cause("over")).toMatchObject({ reason: "QuotaExceeded" });
    expect(await stock.ordered()).toBe(0);
    for (const name of ["plain", "seven", "over"]) expect((await user.get(name)).metadata.finalizers).toBeUndefined();
  });

  it.concurrent("returns the machines of an owner that was deleted by force", async (context) => {
    const { expect, user, stock, ask } = await setUp(context);
    const stored = await ask("w");
    await expect.poll(() => user.status("w")).toMatchObject({ running: 1 });
    await user.client.patch(AppWrappers, stored, { metadata: { finalizers: null } });
    await user.remove("w");
    await expect.poll(stock.machines).toEqual([]);
  });

  it.concurrent("returns the machines of an owner whose namespace was forced out from around it", async (context) => {
    const { expect, user, stock, ask } = await setUp(context);
    await ask("w");
    await expect.poll(() => user.status("w")).toMatchObject({ running: 1 });
    const metadata = { name: user.namespace };
    await box.admin.delete(Namespaces, metadata);
    const terminating = await box.admin.get(Namespaces, metadata);
    await box.admin.replace(Namespaces, { ...terminating, spec: { finalizers: [] } }, { subresource: "finalize" });
    await expect.poll(stock.machines).toEqual([]);
    expect(await box.admin.find(Namespaces, metadata)).toBeUndefined();
    // Nothing else lets the wrapper go.
    await box.admin.create(Namespaces, { metadata });
  });
});

it("keeps to the limits, caps the time held, and releases everything for an uninstall", async (context) => {
  await expect.poll(() => box.admin.list(MachineGrants)).toEqual([]);
  await deploy({ maxMachines: 3 });
  const { user, stock, ask } = await setUp(context);
  await ask("a", { pods: 2 });
  await expect.poll(() => user.state("a")).toBe("Running");
  await ask("b", { pods: 2 });
  await expect.poll(() => user.summary("b")).toMatchObject({ phase: "Waiting", reason: "MachineLimit" });
  await ask("c");
  await expect.poll(() => user.summary("c")).toMatchObject({ reason: "BehindOthers" });
  expect(await stock.ordered()).toBe(2);
  await user.remove("a");
  await expect.poll(() => Promise.all(["b", "c"].map(user.state))).toEqual(["Running", "Running"]);

  await box.changeSettings({ capacity: { releaseAll: true } });
  await expect.poll(() => box.admin.list(MachineGrants)).toEqual([]);
  await expect.poll(async () => (await user.get("b")).metadata.finalizers ?? []).toEqual([]);
  expect(await stock.machines()).toEqual([]);
  await user.remove("c");
  await box.changeSettings({ capacity: { releaseAll: false, maxHoldTime: "1s" } });
  await expect.poll(() => user.summary("b")).toMatchObject({ phase: "Failed", reason: "HeldTooLong" });

  const stray = awsMachineSet(uniqueName("stray"), stock.type, SIZE);
  await box.admin.create(MachineSets, {
    metadata: { ...stray.metadata, labels: { [CLAIM_LABEL]: "nobody" } },
    spec: { ...stray.spec, replicas: 1 },
  });
  context.onTestFinished(async () => void (await box.admin.delete(MachineSets, stray)));
  await expect.poll(() => box.operator.metrics()).toMatch(/^slipway_machines_unowned 1$/m);
});

it("keeps a namespace to its limit of GPUs, and sets name labels when an admin asks for them", async (context) => {
  await deploy({ perNamespace: { maxGpus: 1 }, nameLabels: true });
  const [{ user, stock, ask }, other] = [await setUp(context), await setUp(context)];
  const { uid } = (await ask("a")).metadata;
  await expect.poll(() => user.state("a")).toBe("Running");
  const [{ metadata }] = await box.admin.list(Nodes, { labelSelector: `${OWNER_LABEL}=${uid}` });
  expect(metadata.labels).toMatchObject({ a: "a", [`a-${user.namespace}`]: `a-${user.namespace}` });

  await ask("b");
  await expect.poll(() => user.summary("b")).toMatchObject({ phase: "Waiting", reason: "GpuLimit" });
  await other.ask("c");
  await expect.poll(() => other.user.state("c")).toBe("Running");
  expect(await stock.ordered()).toBe(1);
  await user.remove("a");
  await expect.poll(() => user.state("b")).toBe("Running");

  await Promise.all([user.remove("b"), other.user.remove("c")]);
  await expect.poll(() => box.admin.list(MachineGrants)).toEqual([]);
});

it("adopts what InstaScale bought, and keeps its ConfigMap's meaning", async (context) => {
  await box.deploy({ parts: ["queue"] });
  const { user, stock, gang, ask } = await setUp(context);
  await stock.scale(1);
  await expect.poll(stock.machines).toHaveLength(1);
  const [older] = await stock.machines();
  await expect
    .poll(
      async () =>
        Date.now() - Date.parse((await box.admin.get(Machines, { ...older, namespace })).metadata.creationTimestamp),
    )
    .toBeGreaterThan(1000);

  const unplaceable = { pod: { nodeSelector: { none: "none" } } };
  await inherited(user, gang("grown", unplaceable));
  await stock.scale(1);
  await expect.poll(stock.machines).toHaveLength(2);
  const mark = `grown-${user.namespace}`;
  for (const { name } of await stock.machines())
    await box.admin.patch(Machines, { name, namespace }, { metadata: { labels: { [mark]: mark } } });
  await box.admin.patch(
    MachineSets,
    { name: stock.type, namespace },
    { metadata: { labels: { [`${INSTASCALE}-${mark}`]: "2" } } },
  );
  await inherited(user, gang("copied", unplaceable));
  const copy = awsMachineSet(`${stock.type}-copy`, stock.type, SIZE);
  await box.admin.create(MachineSets, {
    metadata: { ...copy.metadata, labels: { [`${INSTASCALE}-aw`]: `copied-${user.namespace}` } },
    spec: { ...copy.spec, replicas: 1 },
  });
  await user.remove("copied");

  await box.admin.apply(Namespaces, { metadata: { name: "instascale-system" } });
  const data = { maxScaleoutAllowed: "1", machineSetsStrategy: "Reuse" };
  const config = await box.admin.create(ConfigMaps, {
    metadata: { name: "instascale-config", namespace: "instascale-system" },
    data,
  });
  context.onTestFinished(async () => void (await box.admin.delete(ConfigMaps, config)));
  await deploy({});
  await expect.poll(() => user.exists("copied")).toBe(false);
  await expect.poll(() => user.summary("grown")).toMatchObject({ phase: "Ready" });
  await user.remove("grown");
  await expect.poll(() => user.exists("grown")).toBe(false);
  await expect.poll(stock.machines).toEqual([older]);

  await box.admin.patch(ConfigMaps, config, { data: { maxScaleoutAllowed: "many" } });
  await expect
    .poll(async () =>
      (await box.admin.list(CoreEvents, { namespace: "instascale-system" })).map(({ message }) => message).join(),
    )
    .toContain('"many"');
  await ask("three", { pods: 3 });
  await expect
    .poll(() => user.summary("three"))
    .toMatchObject({ reason: "AboveLimit", message: expect.stringContaining("maxScaleoutAllowed is 1") });
  await user.remove("three");

  // With reuse, replicas that someone else has lowered stop the release until they are put back.
  await user.submit(
    gang("shared", {
      pod: {
        nodeSelector: undefined,
        affinity: {
          nodeAffinity: {
            requiredDuringSchedulingIgnoredDuringExecution: {
              nodeSelectorTerms: [{ matchExpressions: [{ key: "shared", operator: "In", values: ["shared"] }] }],
            },
          },
        },
      },
    }),
  );
  await expect.poll(() => user.status("shared")).toMatchObject({ running: 1 });
  const metadata = {
    annotations: { "machine.openshift.io/delete-machine": "true" },
    labels: { "machine.openshift.io/cluster-api-machine-role": null },
  };
  await box.admin.patch(Machines, { ...older, namespace }, { metadata });
  // The lower count shows that the set's controller has seen the annotation.
  await expect
    .poll(async () => (await box.admin.get(MachineSets, { name: stock.type, namespace })).status)
    .toMatchObject({ replicas: 2, fullyLabeledReplicas: 1 });
  await stock.scale(-1);
  await user.remove("shared");
  await expect.poll(() => user.summary("shared")).toMatchObject({ phase: "Releasing", reason: "ReplicasChanged" });
  await stock.scale(1);
  await expect.poll(() => user.exists("shared")).toBe(false);
  await expect.poll(stock.machines).toEqual([{ name: expect.any(String), owner: undefined }]);
});

it("rides out OCM's faults, and deletes only the owner's pool among 150", async (context) => {
  await box.deploy({ parts: ["queue"] });
  await connectOcm(box, { hosted: false });
  context.onTestFinished(() => box.ocm.disconnect());
  const { pools, faults, accessTokens, requests } = box.ocm.server;
  const { user, stock, gang, ask } = await setUp(context, await ocmStock(box));
  for (let index = 0; index < 150; index++)
    pools.set(`old-${index}`, { id: `old-${index}`, replicas: 0, labels: { [`old-${user.namespace}x`]: "x" } });
  await inherited(user, gang("old"));
  const mark = `old-${user.namespace}`;
  pools.set("old-pool", { id: "old-pool", replicas: 1, instance_type: stock.type, labels: { [mark]: mark } });
  await stock.scale(0);
  await expect.poll(stock.machines).toHaveLength(1);
  const foreign = [...pools.keys()].filter((id) => id !== "old-pool");
  await deploy({});
  await expect.poll(() => user.summary("old")).toMatchObject({ phase: "Ready" });

  accessTokens.clear();
  faults.push({ method: "GET", status: 429 }, { method: "POST", status: 500, afterEffect: true });
  await ask("w");
  await expect.poll(() => user.status("w")).toMatchObject({ running: 1 });
  expect(await stock.ordered()).toBe(2);

  const outage = { method: "DELETE", status: 500, times: 1000 };
  faults.push(outage);
  await Promise.all([user.remove("w"), user.remove("old")]);
  await expect.poll(() => user.summary("w")).toMatchObject({ phase: "Releasing", reason: "BackendError" });
  outage.times = 0;
  await expect.poll(() => Promise.all(["w", "old"].map(user.exists))).toEqual([false, false]);
  expect([...pools.keys()]).toEqual(foreign);
  // A claim outlasts its wrapper until the pool is seen to be gone, and after this test nothing could ask OCM.
  const claimedFrom = async () => (await box.admin.list(MachineClaims)).map(({ spec }) => spec.backend.type);
  await expect.poll(claimedFrom).not.toContain("OCMMachinePool");
  expect(requests.filter((request) => request === "POST /token").length).toBeGreaterThan(1);
  expect(box.operator.log()).not.toMatch(/sandbox-offline-token|access-[0-9a-f]{8}/);
});
