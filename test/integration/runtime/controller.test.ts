import { beforeAll, expect, it } from "vitest";
import { ConfigMaps, CoreEvents, Secrets } from "../../../src/api/core.js";
import { CustomResourceDefinitions } from "../../../src/api/crd.js";
import { EventRecorder } from "../../../src/runtime/events.js";
import { defineController, defineLoop, ensure, requeueAfter, TerminalError, view } from "../../../src/runtime/index.js";
import { useControlPlane } from "../../support/index.js";
import { startEngine, telemetry, widgetKind } from "./fixtures.js";

const plane = useControlPlane();

// The server holds back creates for the first seconds of a CRD, so they are all installed together.
const kinds = Array.from({ length: 9 }, widgetKind);
beforeAll(() => plane.installCrds(kinds.map(({ crd }) => crd)));

async function setUp() {
  const { Widgets } = kinds.pop();
  const { namespace } = await plane.tenant();
  const ref = (name) => ({ name, namespace });
  const create = (name, spec = {}, metadata = {}) =>
    plane.admin.create(Widgets, { metadata: { ...ref(name), ...metadata }, spec });
  const writes = [];
  const client = plane.admin.observedBy({ written: ({ kind }) => kind !== "Event" && writes.push(kind) });
  return { Widgets, namespace, ref, create, writes, client };
}

/** Copies each widget's spec into a ConfigMap. */
function mirror(Widgets, namespace, seen = []) {
  const Children = view(ConfigMaps, { namespace, labels: { matchLabels: { app: "widget" } } });
  return defineController(Widgets, {
    name: "mirror",
    owns: [Children],
    async reconcile(widget, { apply, report }) {
      const { name } = widget.metadata;
      await apply([ensure(Children, { metadata: { name, namespace, labels: { app: "widget" } }, data: widget.spec })]);
      await report({ note: "done" });
      await report({ conditions: [{ type: "Ready", status: "True", reason: "Mirrored" }] });
      seen.push(widget.metadata.annotations?.poke);
    },
  });
}

it("applies a child with its owner, follows the spec and repairs drift", async () => {
  const { Widgets, namespace, ref, create, client } = await setUp();
  await startEngine(client, [mirror(Widgets, namespace)]);
  const widget = await create("a", { x: "1", y: "2" });
  const child = () => plane.admin.find(ConfigMaps, ref("a"));
  const data = async () => (await child())?.data;
  await expect
    .poll(child)
    .toMatchObject({ metadata: { ownerReferences: [{ uid: widget.metadata.uid, controller: true }] } });

  await plane.admin.patch(Widgets, widget, { spec: { y: null } });
  await expect.poll(data).toEqual({ x: "1" });
  await plane.admin.patch(ConfigMaps, ref("a"), { metadata: { labels: { app: null } }, data: { x: "edited" } });
  await expect.poll(data).toEqual({ x: "1" });
  await plane.admin.delete(ConfigMaps, ref("a"));
  await expect.poll(data).toEqual({ x: "1" });
  await expect
    .poll(() => plane.admin.get(Widgets, widget))
    .toMatchObject({
      status: { note: "done", conditions: [{ type: "Ready", observedGeneration: 2 }] },
    });
});

it("writes each thing once, and nothing after a restart", async () => {
  const { Widgets, namespace, create, client, writes } = await setUp();
  const widget = await create("a", { x: "1" });
  for (const poke of ["first", "second"]) {
    const seen = [];
    const { engine } = await startEngine(client, [mirror(Widgets, namespace, seen)]);
    await plane.admin.patch(Widgets, widget, { metadata: { annotations: { poke } } });
    await expect.poll(() => seen).toContain(poke);
    await engine.stop(10_000);
  }
  expect(writes).toEqual(["ConfigMap", "Widget", "Widget"]);
});

it("leaves a stranger's object alone, says so, and serves other keys", async () => {
  const { Widgets, namespace, ref, create, client } = await setUp();
  const foreign = await plane.admin.create(ConfigMaps, { metadata: ref("taken"), data: { mine: "yes" } });
  await Promise.all([create("taken"), create("free")]);
  await startEngine(client, [mirror(Widgets, namespace)]);
  await expect
    .poll(() => plane.admin.list(CoreEvents, { namespace }))
    .toMatchObject([
      {
        type: "Warning",
        message: expect.stringContaining("does not belong to this Widget"),
        series: { count: expect.any(Number) },
      },
    ]);
  await expect.poll(() => plane.admin.find(ConfigMaps, ref("free"))).toBeDefined();
  expect(await plane.admin.get(ConfigMaps, foreign)).toEqual(foreign);
});

it("shows its own writes in the cache at once, and never goes back", async () => {
  const { namespace, ref, client } = await setUp();
  const source = view(ConfigMaps, { namespace });
  const seen = [];
  let outcome;
  const writer = defineLoop({
    name: "writer",
    watches: [],
    reads: [source],
    async run({ cache, client }) {
      let last;
      for (let n = 1; n <= 30; n++) {
        last = await client.apply(ConfigMaps, { metadata: ref("a"), data: { n: String(n) } });
        seen.push(Number(cache.get(source, last).data.n));
      }
      await client.delete(ConfigMaps, last);
      const cached = cache.get(source, last);
      outcome = { goneOrGoing: !cached || Boolean(cached.metadata.deletionTimestamp) };
    },
  });
  await startEngine(client, [writer]);
  await expect.poll(() => outcome).toEqual({ goneOrGoing: true });
  expect(seen).toEqual(Array.from({ length: 30 }, (_, i) => i + 1));
});

it("caches no data for a metadata-only view, nor managedFields for any", async () => {
  const { namespace, ref, client } = await setUp();
  await plane.admin.create(Secrets, { metadata: ref("a"), stringData: { key: "value" } });
  const source = view(Secrets, { namespace, metadataOnly: true });
  let cached;
  const run = async ({ cache }) => {
    cached = cache.list(source);
  };
  await startEngine(client, [defineLoop({ name: "reader", watches: [source], run })]);
  await expect.poll(() => cached).toHaveLength(1);
  expect(Object.keys(cached[0]).sort()).toEqual(["apiVersion", "kind", "metadata"]);
  expect(cached[0].metadata).not.toHaveProperty("managedFields");
});

it("keeps its finalizer until clean-up succeeds, then removes only its own", async () => {
  const { Widgets, create, client } = await setUp();
  const held = [];
  let attempts = 0;
  let broken = true;
  const cleanup = async () => {
    if (attempts++ === 0) return requeueAfter(1);
    if (broken) throw new Error("the cloud is down");
  };
  const reconcile = async (widget) => void held.push(widget.metadata.finalizers);
  await startEngine(client, [
    defineController(Widgets, { name: "w", finalizer: { name: "slipway.dev/test", cleanup }, reconcile }),
  ]);
  const widget = await create("a", {}, { finalizers: ["other.test/theirs"] });
  await expect.poll(() => held[0]).toEqual(["other.test/theirs", "slipway.dev/test"]);

  const finalizers = async () => (await plane.admin.get(Widgets, widget)).metadata.finalizers;
  await plane.admin.delete(Widgets, widget);
  await expect.poll(() => attempts).toBeGreaterThan(2);
  expect(await finalizers()).toContain("slipway.dev/test");
  broken = false;
  await expect.poll(finalizers).toEqual(["other.test/theirs"]);
});

it("retries failures and overruns, but not terminal errors, and counts each", async () => {
  const { Widgets, create, client } = await setUp();
  const runs = { terminal: 0, bug: 0, hung: 0 };
  const controller = defineController(Widgets, {
    name: "w",
    timeoutMs: 100,
    async reconcile({ metadata: { name } }) {
      runs[name]++;
      if (name === "terminal") throw new TerminalError("never");
      if (name === "bug" && runs.bug < 4) null.boom();
      if (name === "hung" && runs.hung < 3) await new Promise(() => {});
    },
  });
  await Promise.all(Object.keys(runs).map((name) => create(name)));
  const { metric } = await startEngine(client, [controller]);
  await expect.poll(() => metric('controller_runtime_reconcile_total{controller="w",result="success"}')).toBe(2);
  expect(runs).toEqual({ terminal: 1, bug: 4, hung: 3 });
  const counted = ["reconcile_errors_total", "terminal_reconcile_errors_total", "reconcile_panics_total"];
  expect(await Promise.all(counted.map((name) => metric(`controller_runtime_${name}{`)))).toEqual([6, 1, 3]);
  expect(await metric("workqueue_retries_total{")).toBe(5);
});

it("sets aside, logs and counts an object that a view cannot read", async () => {
  const { Widgets, create, client } = await setUp();
  const seen = [];
  const fussy = view(Widgets, { keep: ({ spec }) => ({ size: spec.size.length }) });
  const { metric, logs } = await startEngine(client, [
    defineController(fussy, { name: "w", reconcile: async ({ metadata }) => void seen.push(metadata.name) }),
  ]);
  await create("bad");
  await create("good", { size: "xl" });
  await expect.poll(() => seen).toEqual(["good"]);
  expect(await metric("slipway_watch_handler_errors_total{")).toBe(1);
  expect(logs).toContainEqual(
    expect.objectContaining({ level: "warn", msg: "an object cannot be read, and is set aside" }),
  );
});

it("wakes when its CRD comes, sleeps when it goes, and wakes again", async () => {
  const { namespace } = await plane.tenant();
  const { Widgets, crd } = widgetKind();
  const passes = { needs: undefined, copes: undefined };
  const loop = (name, options) =>
    defineLoop({
      name,
      watches: [Widgets],
      run: async ({ cache }) => {
        passes[name] = cache.serves(Widgets) && cache.list(Widgets).map(({ metadata }) => metadata.name);
      },
      ...options,
    });
  const yields = defineLoop({ name: "yields", watches: [], unless: [Widgets], run: async () => {} });
  const { engine, health } = await startEngine(
    plane.admin,
    [loop("needs"), loop("copes", { optional: [Widgets] }), yields],
    { awake: false },
  );

  for (const name of ["first", "second"]) {
    await expect.poll(() => [engine.working, passes.copes]).toEqual([["copes", "yields"], false]);
    await plane.installCrds([crd]);
    await plane.admin.create(Widgets, { metadata: { name, namespace } });
    await expect.poll(() => [engine.working, passes]).toEqual([["needs", "copes"], { needs: [name], copes: [name] }]);
    await plane.admin.delete(CustomResourceDefinitions, crd);
  }
  expect(health.livenessProblems).toEqual([]);
});

it("folds repeated Events, caps a flood, and survives a refusal", async () => {
  const { namespace, create } = await setUp();
  const widget = await create("a");
  const { log, logs } = telemetry();
  const recorder = new EventRecorder(plane.admin, "test", log);
  for (let i = 0; i < 3; i++) recorder.normal(widget, "Same", "é".repeat(2000));
  for (let i = 0; i < 100; i++) recorder.warning(widget, "Flood", `number ${i}`);
  await recorder.flush();
  const events = await plane.admin.list(CoreEvents, { namespace });
  expect(events.filter(({ reason }) => reason === "Same")).toMatchObject([
    { message: "é".repeat(512), series: { count: 3 } },
  ]);
  expect(events).toHaveLength(23);

  const refused = new EventRecorder((await plane.user("nobody")).client, "test", log);
  refused.normal(widget, "Refused", "");
  await refused.flush();
  expect(logs).toMatchObject([{ level: "warn", error: expect.stringContaining("forbidden") }]);
});
