import { readFileSync } from "node:fs";
import { expect, it } from "vitest";
import { MachineConfigPools } from "../../src/api/machine-config.js";
import { NumaResourcesSchedulers } from "../../src/api/numa.js";
import { fingerprintOf } from "../../src/numa/exporter/fingerprint.js";
import { numaAdmin } from "../integration/numa/fixtures.js";
import { samplePath, useSandbox } from "../support/index.js";

const box = useSandbox({ parts: ["numa"] });
const numa = numaAdmin(box);
const kubectl = async (verb, ...files) =>
  expect(await box.kubectl([verb, ...files.flatMap((file) => ["-f", samplePath("numa", file)])])).toMatchObject({
    code: 0,
  });

it("fingerprints the recorded pods as upstream does", async () => {
  expect(await fingerprintOf(JSON.parse(readFileSync(samplePath("numa", "fingerprint-pods.json"), "utf8")))).toBe(
    "pfp0v001e477a4e3b2fc0ec6",
  );
});

it("takes upstream's samples as they are", async () => {
  await kubectl("apply", "mcp.yaml", "nrop.yaml", "kubeletconfig.yaml", "sched.nocache.yaml");
  await numa.available();
  expect((await numa.status()).nodeGroups).toMatchObject([
    { selector: "worker", config: { infoRefreshPeriod: "10s" } },
  ]);
  await box.admin.patch(
    MachineConfigPools,
    { name: "worker" },
    { metadata: { labels: { "cnf-worker-tuning": "enabled" } } },
  );
  await kubectl("apply", "nrop.ocpci.yaml");
  await expect
    .poll(() => numa.config("worker"))
    .toMatchObject({ kubelet: { topologyManagerScope: "pod" }, podExclude: { length: 2 } });
  await expect
    .poll(async () => (await box.admin.list(NumaResourcesSchedulers))[0].status)
    .toMatchObject({
      cacheResyncPeriod: "0s",
      conditions: expect.arrayContaining([expect.objectContaining({ type: "Available", status: "True" })]),
    });
});

it("reads a topology in the older form", async () => {
  await kubectl("create", "nrt-worker-node-a.yaml");
  expect((await box.cli(["numa", "show", "worker-node-a"])).stdout).toMatch(
    /single-numa-node, container scope[\s\S]*deviceB .* 2 of 2 free/,
  );
  await kubectl("delete", "nrt-worker-node-a.yaml");
});
