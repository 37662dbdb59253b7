import { it } from "vitest";
import { Ingresses } from "../../src/api/networking.js";
import { Deployments } from "../../src/api/workloads.js";
import { connect } from "../../src/index.js";
import { machineSetStock } from "../integration/capacity/backends.js";
import { MODELS, NIM, nimTenant } from "../integration/nim/fixtures.js";
import { describeWithPeers, useSandbox } from "../support/index.js";
import { KSERVE } from "../support/peers/kserve.js";

describeWithPeers("a NIM", [KSERVE], (peers) => {
  const box = useSandbox({ ...NIM, parts: ["nim", "queue", "capacity"], peers });
  const small = { model: MODELS[0], gpus: 0, cpu: "100m", memory: "100Mi" };

  async function tenant(context) {
    const t = await nimTenant(box, context);
    await t.setUp();
    return { ...t, nim: (await connect(t)).nim };
  }

  it("has no Ingress unless it is exposed, even under the longest name", async (context) => {
    const { expect } = context;
    const t = await tenant(context);
    const { namespace } = t;
    const name = "n".repeat(Math.min(45, 52 - namespace.length));
    await t.nim.deploy({ ...small, name });
    await t.nim.deploy({ ...small, name: "open", expose: true, allowUnauthenticated: true });
    expect((await t.nim.waitUntilReady(name)).url).toContain(`${name}-predictor.${namespace}.svc.cluster.local`);
    expect((await t.nim.waitUntilReady("open")).url).toBe(`http://open-${namespace}.example.com`);
    expect((await box.admin.list(Ingresses, { namespace })).map(({ metadata }) => metadata.name)).toEqual(["open"]);
  });

  it("says why its pod does not start", async (context) => {
    const t = await tenant(context);
    await t.nim.deploy({ ...small, name: "big", gpus: 64 });
    await context.expect.poll(t.nim.list).toMatchObject([{ reason: "Unschedulable" }]);
  });

  it("runs its cached profile on the machine that was bought for it", async (context) => {
    const { expect } = context;
    const [t, stock] = await Promise.all([tenant(context), machineSetStock(box)]);
    const before = (await stock.machines()).length;
    await t.nim.deploy({ model: MODELS[0], name: "chat", profile: "a1", machineTypes: [stock.type] });
    await t.nim.waitUntilReady("chat");
    const { spec } = (await box.admin.get(Deployments, t.ref("chat-predictor"))).spec.template;
    expect(spec.volumes.filter((volume) => volume.persistentVolumeClaim)).toHaveLength(1);
    expect(spec.containers[0].env).toContainEqual({ name: "NIM_MODEL_PROFILE", value: "a1".repeat(32) });
    expect(await stock.machines()).toHaveLength(before + 1);
    await t.nim.undeploy("chat");
    await expect.poll(stock.machines).toHaveLength(before);
  });
});
