import { expect, it } from "vitest";
import { Nodes, Secrets } from "../src/api/core.js";
import { NodeResourceTopologies } from "../src/api/topology.js";
import { topologyCrd } from "../src/numa/crds.js";
import { PARTS } from "../src/operator/parts.js";
import { installCrds } from "../src/sandbox/crds.js";
import { createStandIns } from "../src/sandbox/stand-ins/index.js";
import { mapConcurrently, pause } from "../src/support/async.js";
import { fakeNode } from "../test/support/fake-node.js";
import { runCli, scratchDirectory, useControlPlane } from "../test/support/index.js";
import { readyNode } from "./support/fleet.js";
import { inTurns, ROUNDS, range, repeat, report, residentMiB } from "./support/measure.js";
import { numaPeer, startNumaPeer } from "./support/numa-peer.js";
import { freshControlPlane, startOperator } from "./support/operator.js";

const plane = useControlPlane({ dedicated: true });
/** V8 gives back the memory of start-up after about 10 idle seconds. */
const SETTLE_MS = 15_000;

const restingMemory = (parts: string[]) =>
  repeat(ROUNDS, async () => {
    const { pid, replica } = await startOperator(plane, parts);
    await pause(SETTLE_MS);
    const resident = residentMiB(pid);
    await replica.stop();
    return resident;
  });

const sandboxCrds = (fresh) =>
  Object.values(createStandIns({ plane: fresh, platform: "openshift", without: [], teardown: { add() {} } })).flatMap(
    ({ crds = [] }) => crds,
  );

it("at rest", () => {
  const contenders = {
    "Slipway, all six parts": (fresh) => startOperator(fresh, Object.keys(PARTS)),
    "numaresources-operator": numaPeer && startNumaPeer,
  };
  return inTurns(contenders, async (start) => {
    const fresh = await freshControlPlane();
    // The sandbox's CRDs, or the controllers that need them would sleep.
    await installCrds(fresh.admin, sandboxCrds(fresh));
    const { pid, stop } = await start(fresh);
    await pause(SETTLE_MS);
    const resident = residentMiB(pid);
    await stop();
    await fresh.stop();
    return { "idle|MiB": resident };
  });
});

it("the NUMA exporter", async () => {
  const node = await fakeNode(scratchDirectory(), range(8));
  node.pods = range(250).map((index) => ({
    namespace: "ns",
    name: `pod-${index}`,
    containers: [{ name: "c", cpuIds: [index % 64] }],
  }));
  await installCrds(plane.admin, [topologyCrd()]);
  await plane.admin.create(Nodes, readyNode("node", { cpu: 64 }));
  const samples = await repeat(ROUNDS, async () => {
    const exporter = runCli(["numa", "export", "--node=node", "--sleep-interval=1s", ...node.flags], {
      kubeconfig: plane.adminKubeconfig,
    });
    await expect.poll(() => plane.admin.find(NodeResourceTopologies, { name: "node" })).toBeDefined();
    await pause(SETTLE_MS);
    const resident = residentMiB(exporter.child.pid);
    exporter.child.kill();
    await exporter;
    return resident;
  });
  node.stop();
  report("exporter, 8 zones and 250 pods, a scan each second", "MiB", samples);
});

it("NIM among other people's Secrets", async () => {
  report("nim, no Secrets", "MiB", await restingMemory(["nim"]));
  const data = { value: Buffer.alloc(50_000, "x").toString("base64") };
  await mapConcurrently(range(5000), 16, (index) =>
    plane.admin.create(Secrets, { metadata: { name: `s${index}`, namespace: "default" }, data }),
  );
  report("nim, 5,000 unrelated Secrets of 50 KB", "MiB", await restingMemory(["nim"]));
});
