// How soon the operator acts on news, and how little it does without any. Both are read off its own connection.
import { describe, expect, it } from "vitest";
import { AppWrappers } from "../src/api/appwrapper.js";
import { Nodes } from "../src/api/core.js";
import { KfDefs, kfDefState } from "../src/api/kfdef.js";
import { isReady, MachineGrants } from "../src/api/machine-grant.js";
import { createSamples } from "../src/cli/demo/samples.js";
import { connect } from "../src/sdk.js";
import { pause } from "../src/support/async.js";
import { useSandbox } from "../test/support/index.js";
import { GPU, job, wrapper, wrapperUser } from "../test/support/wrappers.js";
import { range, report } from "./support/measure.js";
import { isLease, isWrite, record } from "./support/recorder.js";

const onOneGpu = (name) => {
  const item = { generictemplate: job(name, { requests: { [GPU]: 1 } }), completionstatus: "Complete" };
  return wrapper(name, [item], { types: "g4dn.xlarge" });
};

describe("reaction", () => {
  const box = useSandbox({ parts: ["queue", "capacity"], dedicated: true });

  it("to the last Node, and to completion", async (context) => {
    const { calls, events } = await record(box.operator);
    const user = await wrapperUser(box, context);
    const quiet = () => pause(500);
    /** From the first event that `cause` sets off and `isNews` picks: ms to the first write, and to the decisive one. */
    const measure = async (cause, isNews, isDecisive) => {
      await quiet();
      calls.length = events.length = 0;
      cause();
      await expect.poll(() => calls.some(isDecisive), { interval: 200 }).toBe(true);
      const { at } = events.find(isNews);
      const writes = calls.filter((call) => isWrite(call) && call.at > at);
      await quiet();
      return { first: writes[0].at - at, decisive: writes.find(isDecisive).at - at, trips: writes.map(({ ms }) => ms) };
    };

    const [dispatches, releases] = [[], []];
    for (const name of range(11).map((index) => `w${index}`)) {
      box.kubelets.delayGpus(Number.POSITIVE_INFINITY);
      await user.submit(onOneGpu(name));
      await expect.poll(() => box.admin.list(Nodes)).toHaveLength(2);
      dispatches.push(
        await measure(
          () => box.kubelets.delayGpus(0),
          ({ path, text }) => path.endsWith("/nodes") && text.includes(`"${GPU}":"1"`),
          ({ body }) => body.includes('"canrun":true'),
        ),
      );
      await expect.poll(() => user.status(name)).toMatchObject({ running: 1 });
      releases.push(
        await measure(
          () => box.kubelets.setPods({ namespace: user.namespace, labels: { resourceName: name } }, "succeeded"),
          ({ path, text }) => path.endsWith("/jobs") && text.includes('"type":"Complete"'),
          ({ method, path }) => method === "DELETE" && path.includes("/machinesets/"),
        ),
      );
      await expect.poll(() => box.admin.list(MachineGrants)).toEqual([]);
    }
    const show = (what, samples, key) =>
      report(
        what,
        "ms",
        samples.flatMap((sample) => sample[key]),
      );
    show("one write, there and back", [...dispatches, ...releases], "trips");
    show("last Node ready, to the first write", dispatches, "first");
    show("last Node ready, to the dispatch", dispatches, "decisive");
    show("Job complete, to the first write", releases, "first");
    show("Job complete, to deleting the MachineSet", releases, "decisive");
  });
});

describe("rest", () => {
  const box = useSandbox({ dedicated: true });

  it("with every part in use", async () => {
    const { admin, sandbox, ngc, ocm } = box;
    const recorders = await Promise.all([...sandbox.operator.processes.values()].map(record));
    const user = await connect({ kubeconfig: sandbox.userKubeconfig });
    await createSamples({ user, admin, log: { step() {}, detail() {} } });
    const readyGrants = async () => (await admin.list(MachineGrants)).filter(isReady);
    await expect.poll(readyGrants).toHaveLength(2);
    await ocm.connect({ hosted: false });
    const { metadata, spec } = onOneGpu("through-ocm");
    await admin.create(AppWrappers, { metadata: { ...metadata, namespace: "demo" }, spec });
    await expect.poll(readyGrants).toHaveLength(3);
    const phases = async () => (await admin.list(KfDefs)).map((kfdef) => kfDefState(kfdef).phase);
    await expect.poll(phases).toEqual(["Available"]);
    // A wrapper that waits has the figures in its reason brought up to date once, 20 s after they last changed.
    await pause(45_000);

    for (const list of [...recorders.map(({ calls }) => calls), ngc.calls, ocm.server.requests]) list.length = 0;
    await pause(120_000);
    const calls = recorders.flatMap((recorder) => recorder.calls);
    const others = calls.filter((call) => !isLease(call));
    report("two minutes at rest, Lease requests", "", [calls.length - others.length]);
    report("two minutes at rest, other writes", "", [others.filter(isWrite).length]);
    report("two minutes at rest, other reads", "", [others.filter((call) => !isWrite(call)).length]);
    report("two minutes at rest, calls to NGC and OCM", "", [ngc.calls.length + ocm.server.requests.length]);
  });
});
