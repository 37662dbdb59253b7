import { readFileSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { Nodes } from "../../../src/api/core.js";
import { RayClusters } from "../../../src/sandbox/stand-ins/kuberay/kinds.js";
import { runKubectl, useSandbox } from "../../support/index.js";

describe("the sandbox's operator", () => {
  const box = useSandbox({ parts: ["ray"], platform: "kubernetes" });

  it("gives a user the parts' rights in one namespace, and no more", async () => {
    const { client, namespace } = await box.tenant();
    await expect.poll(() => client.list(RayClusters, { namespace })).toEqual([]);
    await expect(client.list(RayClusters)).rejects.toMatchObject({ status: 403 });
    await expect(client.list(Nodes)).rejects.toMatchObject({ status: 403 });
  });

  it("restarts an operator that exits", async () => {
    const pid = () => Number(readFileSync(`${box.operator.launch.stem}.pid`, "utf8"));
    const before = pid();
    process.kill(before, "SIGTERM");
    await expect.poll(pid).not.toBe(before);
    await expect.poll(() => box.operator.metrics()).toMatch(/^leader_election_master_status.* 1$/m);
  });

  it("puts the operator's requests through priority and fairness", async () => {
    const { stderr } = await runKubectl(["get", "--raw", "/apis", "-v=8"], box.operator.launch);
    expect(stderr).toMatch(/X-Kubernetes-Pf-Flowschema-Uid/i);
  });

  it("rereads its settings, and hands over to a replica when killed", async () => {
    await expect.poll(() => box.operator.log()).toContain('"leading"');
    await box.changeSettings({ logLevel: "debug" });
    expect(box.operator.log()).toContain("settings reloaded");
    const standby = await box.addReplica();
    expect(await box.operator.kill()).toMatchObject({ signal: "SIGKILL" });
    await expect.poll(() => standby.log()).toContain('"leading"');
    expect(box.operator.running).toBe(false);
    await box.operator.start();
    expect(await box.operator.metrics()).toContain("process_");
  });
});
