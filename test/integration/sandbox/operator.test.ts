import { describe, expect, it } from "vitest";
import { Nodes } from "../../../src/api/core.js";
import { RayClusters } from "../../../src/sandbox/stand-ins/kuberay/kinds.js";
import { useSandbox } from "../../support/index.js";

describe("the sandbox's operator", () => {
  const box = useSandbox({ parts: ["ray"], platform: "kubernetes" });

  it("gives a user the parts' rights in one namespace, and no more", async () => {
    const { client, namespace } = await box.tenant();
    await expect.poll(() => client.list(RayClusters, { namespace })).toEqual([]);
    await expect(client.list(RayClusters)).rejects.toMatchObject({ status: 403 });
    await expect(client.list(Nodes)).rejects.toMatchObject({ status: 403 });
  });

  it("rereads its settings, and hands over to a replica when killed", async () => {
    await expect.poll(() => box.operator.log()).toContain('"leading"');
    await box.changeSettings({ logLevel: "debug" });
    expect(box.operator.log()).toContain("settings reloaded");
    const standby = await box.addReplica();
    expect(await box.operator.kill()).toMatchObject({ signal: "SIGKILL" });
    await expect.poll(() => standby.log()).toContain('"leading"');
    await box.operator.start();
    expect(await box.operator.metrics()).toContain("process_");
  });
});
