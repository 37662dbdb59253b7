// Each part's long waits, at their real length.
import { describe, it } from "vitest";
import { Jobs } from "../../../src/api/workloads.js";
import { queueClient } from "../../../src/queue/client.js";
import { inVirtualTime } from "../../support/engine.js";
import { useSandbox } from "../../support/index.js";
import { deployment, job, privateNodes, wrapper, wrapperUser } from "../../support/wrappers.js";
import { kfDefTenant } from "../mesh/fixtures.js";
import { application, specOf, tarballOf, useRepoServer } from "../mesh/repos.js";
import { NIM, nimTenant } from "../nim/fixtures.js";

const [MINUTE, HOUR] = [60_000, 3_600_000];

describe("the queue", () => {
  const box = useSandbox({ parts: ["queue"] });
  const setUp = async (context) => ({
    expect: context.expect,
    clock: await inVirtualTime(box, context),
    user: await wrapperUser(box, context),
    nodes: privateNodes(box, context),
  });

  it("keeps nodes for a gang that has waited, and tells it when it will start", async (context) => {
    const { expect, user, nodes, clock } = await setUp(context);
    await nodes.add();
    const sized = (name, cpu, limit = 0) =>
      wrapper(name, [job(name, { requests: { cpu }, pod: nodes.pod })], {
        schedulingSpec: { dispatchDuration: { limit } },
      });
    await user.submit(sized("running", 2, 3600));
    await expect.poll(() => user.state("running")).toBe("Running");
    await user.submit(sized("gang", 3.5));
    await expect.poll(() => user.cause("gang")).toMatchObject({ reason: "InsufficientResources" });
    clock.skip(35_000);
    const entry = async () => (await queueClient(user.client).list()).find(({ name }) => name === "gang");
    await expect.poll(entry).toMatchObject({ reservation: { nodes: 1 }, estimatedStart: { basis: "TimeLimits" } });
    expect((await user.cli(["explain", "aw/gang"])).stdout).toMatch(
      /Queue: +position \d+, with room reserved.*\nStarts: in \w+, by stated time limits/,
    );
    await user.submit(sized("endless", 1));
    await user.submit(sized("short", 1, 600));
    await expect.poll(() => user.state("short")).toBe("Running");
    await expect.poll(() => user.cause("endless")).toMatchObject({ reason: "BehindReservation" });
    await Promise.all([user.remove("running"), user.remove("short")]);
    await expect.poll(() => user.status("gang")).toMatchObject({ running: 1 });
  });

  it("gives up the room of pods that cannot be scheduled, and says why they cannot", async (context) => {
    const { expect, user, nodes, clock } = await setUp(context);
    await nodes.add();
    const large = (pod = {}) => ({ requests: { cpu: 3 }, pod: { ...nodes.pod, ...pod } });
    const volumes = [{ name: "data", persistentVolumeClaim: { claimName: "absent" } }];
    await user.submit(wrapper("stuck", [job("stuck", large({ volumes }))]));
    await expect
      .poll(() => user.cause("stuck"))
      .toMatchObject({ reason: "PodsUnschedulable", message: expect.stringContaining('"absent"') });
    await user.submit(wrapper("next", [job("next", large())]));
    await expect.poll(() => user.state("next")).toBe("Pending");
    clock.skip(20_000);
    await expect.poll(() => user.status("next")).toMatchObject({ running: 1 });
  });

  it("ends a wrapper at its time limit, and not before", async (context) => {
    const { expect, user, clock } = await setUp(context);
    const limited = (name, limit) => wrapper(name, [job(name)], { schedulingSpec: { dispatchDuration: { limit } } });
    await Promise.all([user.submit(limited("hour", 3600)), user.submit(limited("longer", 3900))]);
    for (const name of ["hour", "longer"]) await expect.poll(() => user.status(name)).toMatchObject({ running: 1 });
    clock.skip(HOUR);
    await expect.poll(() => user.state("hour")).toBe("Failed");
    const jobs = async () =>
      (await box.admin.list(Jobs, { namespace: user.namespace })).map(({ metadata }) => metadata.name);
    await expect.poll(jobs).toEqual(["longer"]);
    expect(await user.state("longer")).toBe("Running");
  });
});

describe("an Account", () => {
  const box = useSandbox(NIM);

  it("notices within a day that its key has been revoked", async (context) => {
    const clock = await inVirtualTime(box, context);
    const t = await nimTenant(box, context);
    await t.setUp();
    box.ngc.keys.delete(t.key);
    clock.skip(27 * HOUR);
    await context.expect.poll(t.statuses).toMatchObject({ APIKeyValidation: "False" });
  });
});

describe("a KfDef", () => {
  const box = useSandbox({ parts: ["mesh"] });
  const serve = useRepoServer();

  it("is Degraded once its pods have not become ready in time", async (context) => {
    const clock = await inVirtualTime(box, context);
    const t = await kfDefTenant(box, context);
    box.kubelets.setPods({ namespace: t.namespace }, "creating");
    await t.submit(specOf(serve(tarballOf(application("web", [deployment("web")]))).uri, ["web"]));
    await t.reaches("Pending", "WaitingForPods");
    clock.skip(5 * MINUTE);
    await t.reaches("Degraded", "PodsNotReady");
  });
});
