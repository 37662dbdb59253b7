import { expect, it } from "vitest";
import { NodeResourceTopologies } from "../../../src/api/topology.js";
import { toYaml } from "../../../src/support/documents.js";
import { useSandbox } from "../../support/index.js";
import { GPU, job, privateNodes, wrapper, wrapperUser } from "../../support/wrappers.js";

const box = useSandbox({ parts: ["queue", "capacity"] });

async function twoZoneNode(context) {
  const nodes = privateNodes(box, context);
  const { name, uid } = (await nodes.add({ gpus: 4 })).metadata;
  const publish = (...available) =>
    box.admin.apply(NodeResourceTopologies, {
      metadata: { name, ownerReferences: [{ apiVersion: "v1", kind: "Node", name, uid }] },
      attributes: [{ name: "topologyManagerPolicy", value: "single-numa-node" }],
      zones: available.map((free, index) => ({
        name: `node-${index}`,
        type: "Node",
        resources: [{ name: GPU, capacity: 2, allocatable: 2, available: free }],
      })),
    });
  await publish(1, 1);
  return { name, publish, gpuJob: (gpus) => job("train", { requests: { [GPU]: gpus }, pod: nodes.pod }) };
}

it("holds a gang that no zone can take, says why, and starts it when one can", async (context) => {
  const [user, { publish, gpuJob }] = await Promise.all([wrapperUser(box, context), twoZoneNode(context)]);
  // A restart makes sure that the dispatcher has seen the topology.
  await box.operator.restart();
  await user.submit(wrapper("train", [gpuJob(2)]));
  await expect
    .poll(() => user.cause("train"))
    .toMatchObject({ reason: "NoNumaZone", message: expect.stringContaining(`node-1 has 1 ${GPU} free of 2 wanted`) });
  await publish(1, 2);
  await expect.poll(() => user.state("train")).toBe("Running");
});

it("draws a node's zones, and says where a pod fits", async (context) => {
  const { name, gpuJob } = await twoZoneNode(context);
  expect((await box.cli(["numa", "show", name])).stdout).toMatch(
    /single-numa-node, container scope\n├─ node-0\n│ +nvidia.com\/gpu +█{12}░{12} +1 of 2 free\n└─ node-1/,
  );
  const fit = (gpus) =>
    box.cli(["numa", "fit", "-f", "-"], { input: `\uFEFF${toYaml(gpuJob(gpus)).replaceAll("\n", "\r\n")}` });
  await expect.poll(() => fit(1)).toMatchObject({ code: 0, stdout: expect.stringMatching(`${name} +yes +node-0`) });
  expect(await fit(2)).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(`${name} +no +- +cannot align container main`),
  });
  expect(await fit("two")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("resources.limits.nvidia.com/gpu"),
  });
});

it("has the sandbox's GPU machines publish topologies", async (context) => {
  const user = await wrapperUser(box, context);
  await user.submit(wrapper("big", [job("big", { requests: { [GPU]: 5 } })], { types: "p4d.24xlarge" }));
  const freeGpus = async () =>
    JSON.parse((await box.cli(["numa", "show", "-o", "json"])).stdout).map(({ zones }) =>
      zones.map(({ resources }) => resources[GPU].available),
    );
  await expect.poll(freeGpus).toContainEqual([0, 3]);
});
