// etcd and the API server only: pods are bound already, and nothing sends heartbeats.
import { expect, it, onTestFinished } from "vitest";
import { AppWrappers } from "../src/api/appwrapper.js";
import { Namespaces, Nodes } from "../src/api/core.js";
import { REVIEWED_ANNOTATION } from "../src/api/labels.js";
import { Pods } from "../src/api/pod.js";
import { Jobs } from "../src/api/workloads.js";
import { waitForObject } from "../src/kube/wait.js";
import { PARTS } from "../src/operator/parts.js";
import { appWrapperCrd } from "../src/queue/crd.js";
import { Signatures, signatureOf } from "../src/runtime/signatures/signatures.js";
import { installCrds } from "../src/sandbox/crds.js";
import { mapConcurrently, pause } from "../src/support/async.js";
import { GPU, job, wrapper } from "../test/support/wrappers.js";
import { boundPod, readyNode } from "./support/fleet.js";
import { median, ROUNDS, range, repeat, report, residentMiB, timed } from "./support/measure.js";
import { freshControlPlane, NAMESPACE, startOperator } from "./support/operator.js";

const namespace = "default";
const placed = (object) => ({ ...object, metadata: { ...object.metadata, namespace } });

async function populate(admin, nodes: number) {
  await installCrds(admin, [appWrapperCrd]);
  await mapConcurrently(range(nodes), 16, (i) =>
    admin.create(Nodes, readyNode(`node-${i}`, { cpu: 32, memory: "128Gi", pods: 110, [GPU]: 4 })),
  );
  await mapConcurrently(range(nodes * 10), 16, (i) => admin.create(Pods, boundPod(i, `node-${i % nodes}`)));
  // No node has 8 GPUs. No two wrappers have the same shape, so none can be dismissed for being like another.
  // They are signed as the webhook would, or the queue would set them aside without trying to place them.
  await admin.apply(Namespaces, { metadata: { name: NAMESPACE } });
  const key = await new Signatures(AppWrappers, NAMESPACE).key(admin);
  await mapConcurrently(range(nodes * 0.4), 16, (i) => {
    const items = [job(`big-${i}`, { pods: 1 + (i % 8), requests: { cpu: `${1000 + i}m`, [GPU]: 8 } })];
    const big = placed(wrapper(`big-${i}`, items));
    big.metadata.annotations = { [REVIEWED_ANNOTATION]: signatureOf(key, big) };
    return admin.create(AppWrappers, big);
  });
}

/** Submits a wrapper that fits, and waits for its Job. */
async function start(admin, name: string) {
  await admin.create(AppWrappers, placed(wrapper(name, [job(name)])));
  await waitForObject(admin, Jobs, { name, namespace }, Boolean, { what: "its Job" });
}

/** What any client needs to read the pods and Nodes once. */
function bareList(admin): Promise<unknown> {
  const read = async (kind) => {
    for await (const { items } of admin.pages(kind, { pageSize: 500 })) expect(items.length).toBeLessThanOrEqual(500);
  };
  return Promise.all([Pods, Nodes].map(read));
}

async function coldStart(plane, name: string) {
  const startedAt = performance.now();
  const operator = await startOperator(plane, Object.keys(PARTS));
  await start(plane.admin, name);
  const startup = (performance.now() - startedAt) / 1000;
  const unexplained = () => operator.metric(/^slipway_queue_waiting\{reason="New"/);
  await expect.poll(unexplained, { interval: 1000, timeout: 600_000 }).toBe(0);
  expect(await operator.metric(/^slipway_queue_waiting\{reason="Unreviewed"/)).toBe(0);
  return { ...operator, startup };
}

/** Ends the leader once a standby has its caches, and times the standby's first dispatch from then. */
async function failOver(plane, leader, signal: "stop" | "kill", name: string) {
  const standby = await startOperator(plane, Object.keys(PARTS), { standby: true });
  const isWarm = async () => (await standby.metric(/^slipway_watch_up\{resource="(pods|nodes)",selector=""/)) === 2;
  await expect.poll(isWarm, { interval: 500, timeout: 600_000 }).toBe(true);
  const seconds = (await timed(() => leader.replica[signal]().then(() => start(plane.admin, name)))) / 1000;
  return { standby, seconds };
}

it.for([500, 5000])("%d nodes, with 10 pods each and 2 waiting wrappers to every 5", async (nodes) => {
  const plane = await freshControlPlane({ large: true });
  const { admin } = plane;
  await populate(admin, nodes);
  process.env.NODE_OPTIONS = `--import=${new URL("support/stall-probe.mjs", import.meta.url)}`;
  onTestFinished(() => void delete process.env.NODE_OPTIONS);

  const rounds = [];
  for (const round of range(ROUNDS)) {
    const listing = (await timed(() => bareList(admin))) / 1000;
    const leader = await coldStart(plane, `first-${round}`);
    const latencies = await repeat(11, async (index) => {
      await pause(1000);
      return timed(() => start(admin, `small-${round}-${index}`));
    });
    process.kill(leader.pid, "SIGUSR2");
    const stall = () => Number(/^longest stall: (.*)/m.exec(leader.replica.log())?.[1]);
    await expect.poll(stall).not.toBeNaN();
    const peak = residentMiB(leader.pid, "VmHWM");
    const clean = await failOver(plane, leader, "stop", `after-stop-${round}`);
    const crash = await failOver(plane, clean.standby, "kill", `after-kill-${round}`);
    await crash.standby.stop();
    rounds.push({
      listing,
      startup: leader.startup,
      latencies,
      stall: stall(),
      peak,
      clean: clean.seconds,
      crash: crash.seconds,
    });
  }
  const show = (what, unit, pick) => report(`${nodes} nodes, ${what}`, unit, rounds.map(pick));
  show("a bare client's list", "s", ({ listing }) => listing);
  show("start to first dispatch", "s", ({ startup }) => startup);
  show("leader stopped to first dispatch", "s", ({ clean }) => clean);
  show("leader killed to first dispatch", "s", ({ crash }) => crash);
  show("peak memory", "MiB", ({ peak }) => peak);
  show("longest stall", "ms", ({ stall }) => stall);
  show("a small wrapper, median", "ms", ({ latencies }) => median(latencies));
  show("a small wrapper, slowest", "ms", ({ latencies }) => Math.max(...latencies));
  if (nodes < 5000) return;

  const more = range(nodes * 20).map((i) => nodes * 10 + i);
  await mapConcurrently(more, 16, (i) => admin.create(Pods, boundPod(i, `node-${i % nodes}`)));
  const { pid } = await coldStart(plane, "among-more-pods");
  report(`${nodes} nodes with 30 pods each, peak memory`, "MiB", [residentMiB(pid, "VmHWM")]);
});
