import { expect, it } from "vitest";
import { group, offer, VirtualCluster } from "../../../test/support/virtual-cluster.js";
import { GPU } from "../../../test/support/wrappers.js";

const oneGpu = { cpu: 1, [GPU]: 1 };
const inThousandths = (amounts) => Object.fromEntries(Object.entries(amounts).map(([key, n]) => [key, n * 1000]));
const pool = (name, max, used = {}, zone = "a") =>
  offer("g4dn.xlarge", {
    zone,
    source: `${name}/${zone}`,
    backend: { type: "Test", location: name },
    limit: { name: `NodePool ${name}`, max: inThousandths(max), used: inThousandths(used) },
  });

it.each([
  ["just fits", { [GPU]: 2, cpu: 8, nodes: 2 }, {}, "Ready", "MachinesReady"],
  ["could never fit", { [GPU]: 1 }, {}, "Failed", "AboveLimit"],
  ["fits only by its allocatable CPUs", { cpu: 7 }, {}, "Failed", "AboveLimit"],
  ["lacks the GPUs that others use", { [GPU]: 3 }, { [GPU]: 2 }, "Waiting", "GpuLimit"],
  ["meets a limit of zero", { nodes: 0 }, {}, "Waiting", "MachineLimit"],
  ["uses none of what is exhausted", { "amd.com/gpu": 1 }, { "amd.com/gpu": 2 }, "Ready", "MachinesReady"],
])("buys all or nothing for a gang that %s", (_, max, used, phase, reason) => {
  const cluster = new VirtualCluster([pool("p", max, used)]);
  const workload = cluster.submit("w", [group(2, oneGpu)]);
  cluster.run(6);
  expect([workload.summary, cluster.bought]).toMatchObject([{ phase, reason }, phase === "Ready" ? 2 : 0]);
});

it("counts a pool's zones together, and lets no later gang pass one that waits", () => {
  const cluster = new VirtualCluster(["a", "b"].map((zone) => pool("p", { [GPU]: 3 }, {}, zone)));
  const [, second, third] = [2, 2, 1].map((pods, at) =>
    cluster.submit(`w${at}`, [group(pods, oneGpu)], { minutes: 10 }),
  );
  cluster.run(6);
  expect([second.summary.reason, third.summary.reason, cluster.bought]).toEqual(["GpuLimit", "BehindOthers", 2]);
  cluster.run(16);
  expect([cluster.running("w1").length, cluster.running("w2").length]).toEqual([2, 1]);
});

it("takes another pool when the first has too little left", () => {
  const cluster = new VirtualCluster([pool("p", { [GPU]: 3 }), pool("q", { [GPU]: 2 })]);
  for (const uid of ["w0", "w1"]) cluster.submit(uid, [group(2, oneGpu)]);
  cluster.run(6);
  expect([...cluster.claims.values()].map(({ spec }) => spec.offer.source)).toEqual(["p/a", "q/a"]);
});
