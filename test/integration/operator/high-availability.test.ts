import { writeFileSync } from "node:fs";
import { expect, it } from "vitest";
import { Leases } from "../../../src/api/coordination.js";
import { MachineSets, Machines } from "../../../src/api/machine-api.js";
import { CLAIM_LABEL } from "../../../src/api/machine-claim.js";
import { snapshots, waitForList } from "../../../src/kube/wait.js";
import { useSandbox } from "../../support/index.js";
import { job, wrapper, wrapperUser } from "../../support/wrappers.js";

const choice = { parts: ["queue", "capacity"] };
const box = useSandbox(choice);
const leads = async (replica) => /^leader_election_master_status\S* 1$/m.test(await replica.metrics());

/** Two replicas. The API server's webhook calls go to the standby, as a Service's would once the leader is gone. */
async function twoReplicas() {
  await box.deploy(choice);
  const leader = await box.addReplica();
  await box.operator.stop();
  await expect.poll(() => leads(leader)).toBe(true);
  await box.operator.start();
  await expect.poll(() => box.operator.metrics()).toMatch(/^slipway_watch_up\{resource="pods".* 1$/m);
  expect(await box.operator.metrics()).not.toContain('resource="machineclaims');
  return { leader, standby: box.operator };
}

it.for(["SIGKILL", "SIGSTOP"])(
  "finishes a scale-up after %s of the leader, and buys nothing twice",
  async (signal, context) => {
    const [{ leader, standby }, user] = await Promise.all([twoReplicas(), wrapperUser(box, context)]);
    const items = [job("cpu", { requests: { cpu: 3 } }), job("gpu", { pods: 2, requests: { "nvidia.com/gpu": 1 } })];
    await expect.poll(() => box.admin.list(Machines, { labelSelector: CLAIM_LABEL })).toEqual([]);
    box.cloud.set("*", { bootMs: Number.POSITIVE_INFINITY });
    await user.submit(wrapper("train", items, { types: "m5.xlarge_g4dn.xlarge" }));
    const owned = { labelSelector: CLAIM_LABEL };
    await waitForList(box.admin, MachineSets, (sets) => sets.length > 0 && (leader.signal(signal) ?? true), {
      ...owned,
      what: "the first purchase",
    });

    const everBought = new Set();
    const recording = (async () => {
      for await (const machines of snapshots(box.admin, Machines, owned)) {
        for (const { metadata } of machines) everBought.add(metadata.uid);
        if (everBought.size > 0 && machines.length === 0) return;
      }
    })();
    // With no leader at all, the webhook still answers.
    await user.submit(wrapper("small", [job("small")]));
    box.cloud.reset();
    await expect.poll(() => user.status("train"), { timeout: 60_000 }).toMatchObject({ state: "Running", running: 3 });
    expect(await leads(standby)).toBe(true);

    if (signal === "SIGSTOP") {
      const holder = async () =>
        (await box.admin.get(Leases, { name: "slipway", namespace: "slipway-system" })).spec.holderIdentity;
      const before = await holder();
      leader.signal("SIGCONT");
      expect(await leader.exited).toMatchObject({ code: 1 });
      expect([await holder(), leader.log()]).toEqual([before, expect.stringContaining("lost the Lease")]);
    }
    await user.remove("train");
    await recording;
    expect(everBought.size).toBe(3);
  },
);

it("reloads settings without a restart, and keeps the last good ones", async (context) => {
  await box.deploy({ ...choice, settings: { capacity: { maxMachines: 0 } } });
  const user = await wrapperUser(box, context);
  const gpuJob = (name) => wrapper(name, [job(name, { requests: { "nvidia.com/gpu": 1 } })], { types: "g4dn.xlarge" });
  await box.changeSettings({ capacity: { maxMachines: 5 } });
  await box.changeSettings({ capacity: { maxMachines: "plenty" } });
  expect(box.operator.log()).toMatch(/capacity.maxMachines.*keeping the last good/);
  expect(await box.operator.metrics()).toContain("slipway_settings_valid 0");
  writeFileSync(`${box.operator.launch.stem}.yaml`, "# nothing\n");
  await expect.poll(() => box.operator.log()).toMatch(/is empty.*keeping the last good/);
  await user.submit(gpuJob("after"));
  await expect.poll(() => user.state("after")).toBe("Running");
});
