// "Started" means that the workload's Job exists and is not suspended. No Job controller runs, so no pod is made.
import { it } from "vitest";
import { AppWrappers } from "../src/api/appwrapper.js";
import { Leases } from "../src/api/coordination.js";
import { Namespaces, Nodes } from "../src/api/core.js";
import { Jobs } from "../src/api/workloads.js";
import { resolveKind } from "../src/kube/discovery.js";
import { reflect } from "../src/kube/reflector.js";
import { appWrapperCrd } from "../src/queue/crd.js";
import { installCrds } from "../src/sandbox/crds.js";
import { mapConcurrently, pause } from "../src/support/async.js";
import { KUEUE } from "../test/support/peers/kueue.js";
import { crdsOf, programOf, startPeer } from "../test/support/peers/peer.js";
import { job, wrapper } from "../test/support/wrappers.js";
import { readyNode } from "./support/fleet.js";
import { inTurns, median, range, repeat, timed } from "./support/measure.js";
import { freshControlPlane, NAMESPACE, NEW_CRD_MS, startOperator } from "./support/operator.js";

const namespace = "default";
const WORKLOADS = 1000;
const placed = (object) => ({ ...object, metadata: { ...object.metadata, namespace } });
const submitWrapper = (admin, name) => admin.create(AppWrappers, placed(wrapper(name, [job(name)])));

/** Each contender starts on a new control plane, and gives the function that submits one workload. */
const CONTENDERS = {
  async Slipway(plane) {
    await plane.admin.create(Nodes, readyNode("node", { cpu: 10_000, pods: 100_000 }));
    const { replica } = await startOperator(plane, ["queue"]);
    return { submit: (name) => submitWrapper(plane.admin, name), stop: () => replica.kill() };
  },

  "a bare client": (plane) => bareClient(plane),

  async "a bare client, with our webhooks"(plane) {
    // A standby answers webhooks and dispatches nothing.
    await plane.admin.apply(Namespaces, { metadata: { name: NAMESPACE } });
    const spec = { holderIdentity: "another", leaseDurationSeconds: 3600 };
    await plane.admin.create(Leases, { metadata: { name: "slipway", namespace: NAMESPACE }, spec });
    const { replica } = await startOperator(plane, ["queue"], { standby: true });
    return { ...(await bareClient(plane)), stop: () => replica.kill() };
  },

  Kueue: programOf(KUEUE) && ((plane) => startKueue(plane, false)),
  "Kueue, with its webhooks": programOf(KUEUE) && ((plane) => startKueue(plane, true)),
};

async function bareClient({ admin }) {
  await installCrds(admin, [appWrapperCrd]);
  const setStatus = (object, status) => admin.patch(AppWrappers, object, { status }, { subresource: "status" });
  const submit = async (name) => {
    const created = await submitWrapper(admin, name);
    await setStatus(created, { state: "Running", canrun: true });
    await admin.create(Jobs, placed(job(name)));
    await setStatus(created, { queuejobstate: "Dispatched" });
  };
  return { submit, stop() {} };
}

async function startKueue(plane, admission: boolean) {
  await installCrds(plane.admin, await crdsOf(KUEUE));
  const kueue = await startPeer(KUEUE, { plane }, { admission });
  const flavors = [{ name: "any", resources: [{ name: "cpu", nominalQuota: 10_000 }] }];
  for (const [kind, metadata, spec] of [
    ["ResourceFlavor", { name: "any" }, {}],
    [
      "ClusterQueue",
      { name: "all" },
      { namespaceSelector: {}, resourceGroups: [{ coveredResources: ["cpu"], flavors }] },
    ],
    ["LocalQueue", { name: "all", namespace }, { clusterQueue: "all" }],
  ]) {
    await plane.admin.create(await resolveKind(plane.admin, { apiVersion: "kueue.x-k8s.io/v1beta2", kind }), {
      metadata,
      spec,
    });
  }
  const submit = (name) =>
    plane.admin.create(Jobs, {
      metadata: { name, namespace, labels: { "kueue.x-k8s.io/queue-name": "all" } },
      spec: { ...job(name).spec, suspend: true },
    });
  return { submit, stop: () => kueue.kill() };
}

/** Returns a function that resolves when the Job of that name has started. */
function watchStarts(client) {
  const entries = new Map();
  const entry = (name) => {
    if (!entries.has(name)) {
      let resolve;
      const started = new Promise((done) => {
        resolve = done;
      });
      entries.set(name, { started, resolve });
    }
    return entries.get(name);
  };
  void (async () => {
    for await (const { object, items = [object] } of reflect(client, Jobs, { namespace })) {
      for (const one of items) if (one?.spec && !one.spec.suspend) entry(one.metadata.name).resolve();
    }
  })();
  return (name) => entry(name).started;
}

it("from submit to started", () =>
  inTurns(CONTENDERS, async (start) => {
    const plane = await freshControlPlane();
    const { submit, stop } = await start(plane);
    const watching = new AbortController();
    const started = watchStarts(plane.admin.with({ signal: watching.signal }));
    const one = (id) => Promise.all([submit(id), started(id)]);

    await pause(NEW_CRD_MS);
    for (const index of range(5)) await one(`warm-${index}`);
    const singles = await repeat(21, async (index) => {
      await pause(50);
      return timed(() => one(`single-${index}`));
    });
    const ids = range(WORKLOADS).map((index) => `bulk-${index}`);
    const elapsed = await timed(() => Promise.all([mapConcurrently(ids, 16, submit), ...ids.map(started)]));
    watching.abort();
    await stop();
    await plane.stop();
    return { "1,000 one-pod workloads|a second": (WORKLOADS / elapsed) * 1000, "one workload|ms": median(singles) };
  }));
