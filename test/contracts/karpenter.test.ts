import { it } from "vitest";
import { CoreEvents, Nodes } from "../../src/api/core.js";
import { NodeClaims, NodePools } from "../../src/api/karpenter.js";
import { findCondition } from "../../src/kube/conditions.js";
import { timestamp } from "../../src/kube/time.js";
import { addNodePool, describeWithPeers, KARPENTER, spareType, uniqueName, useSandbox } from "../support/index.js";
import { protectedPod } from "./support.js";

describeWithPeers("Karpenter", [KARPENTER], (peers) => {
  const box = useSandbox({ peers, parts: [] });

  async function newPool({ expect, onTestFinished }, options = {}) {
    const [name, type] = [uniqueName("pool"), spareType()];
    const setSoldOut = await addNodePool(box, name, [type], options);
    const pool = await box.admin.get(NodePools, { name });
    const made = [];
    onTestFinished(async () => {
      for (const one of made) await box.admin.delete(NodeClaims, one.metadata);
      await box.admin.delete(NodePools, pool);
    });
    const create = async (spec = {}, poolLabel = `no_${name}`) => {
      const metadata = { name: uniqueName("claim"), labels: { "karpenter.sh/nodepool": poolLabel, own: "label" } };
      made.push(await box.admin.create(NodeClaims, { metadata, spec: { ...pool.spec.template.spec, ...spec } }));
      return made.at(-1);
    };
    const read = (claim) => box.admin.find(NodeClaims, claim);
    const nodeOf = async (claim, reason = "Initialized") => {
      await expect
        .poll(async () => findCondition((await read(claim)).status?.conditions, "Initialized")?.reason)
        .toBe(reason);
      return box.admin.get(Nodes, { name: (await read(claim)).status.nodeName });
    };
    return { expect, name, type, setSoldOut, create, read, nodeOf };
  }

  it.concurrent("launches a claim beyond the pool's limits, prefers spot, and syncs taints only once", async (context) => {
    const { expect, type, create, read, nodeOf } = await newPool(context, { limits: { cpu: "0" } });
    const taint = { key: "own", value: "first", effect: "NoSchedule" };
    const claim = await create({ taints: [taint], startupTaints: [{ key: "agent", effect: "NoSchedule" }] });
    const node = await nodeOf(claim, "StartupTaintsExist");
    expect(node.metadata.labels).toMatchObject({
      own: "label",
      "node.kubernetes.io/instance-type": type,
      "karpenter.sh/capacity-type": "spot",
    });
    expect(node.spec.taints).toContainEqual(taint);
    await box.admin.patch(Nodes, node, { spec: { taints: [{ ...taint, value: "second" }] } });
    expect((await nodeOf(claim)).spec.taints).toEqual([{ ...taint, value: "second" }]);
    await expect(box.admin.patch(NodeClaims, claim, { spec: { taints: [] } })).rejects.toThrow(/immutable/);

    await box.admin.delete(Nodes, node);
    await expect.poll(() => read(claim)).toBeUndefined();
  });

  it.concurrent("deletes a claim that it has no capacity for, and says why only in an Event", async (context) => {
    const { expect, setSoldOut, create, read } = await newPool(context);
    await setSoldOut(true);
    const claim = await create();
    await expect.poll(() => read(claim)).toBeUndefined();
    const fieldSelector = `involvedObject.name=${claim.metadata.name},type=Warning`;
    await expect
      .poll(() => box.admin.list(CoreEvents, { namespace: "default", fieldSelector }))
      .toMatchObject([{ reason: "InsufficientCapacityError" }]);
  });

  it.concurrent("consolidates a pool's empty Node, and not one whose pool does not exist", async (context) => {
    const { expect, name, create, read, nodeOf } = await newPool(context, { consolidateAfter: "0s" });
    const apart = await create();
    await nodeOf(apart);
    const member = await create({}, name);
    await expect.poll(() => read(member)).toBeUndefined();
    expect((await read(apart)).metadata.deletionTimestamp).toBeUndefined();
  });

  it.concurrent("waits for a drain until the claim's termination time", async (context) => {
    const { expect, create, read, nodeOf } = await newPool(context);
    const claim = await create();
    const node = await nodeOf(claim);
    await protectedPod(box, context, node.metadata.name);
    await box.admin.delete(NodeClaims, claim);
    await expect.poll(async () => (await box.admin.get(Nodes, node)).spec.taints?.length).toBeGreaterThan(0);
    expect(await read(claim)).toBeDefined();
    const annotations = { "karpenter.sh/nodeclaim-termination-timestamp": timestamp() };
    await box.admin.patch(NodeClaims, claim, { metadata: { annotations } });
    await expect.poll(() => read(claim)).toBeUndefined();
    expect(await box.admin.find(Nodes, node)).toBeUndefined();
  });
});
