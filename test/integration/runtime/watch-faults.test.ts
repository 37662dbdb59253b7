import { describe, expect, it, onTestFinished } from "vitest";
import { ConfigMaps } from "../../../src/api/core.js";
import { listOptionsOf } from "../../../src/runtime/cache/informer.js";
import { view } from "../../../src/runtime/index.js";
import { useControlPlane } from "../../support/index.js";
import { startTcpProxy } from "../../support/tcp-proxy.js";
import { FAST, startEngine } from "./fixtures.js";

describe("a cache behind a faulty network", () => {
  const plane = useControlPlane({ dedicated: true });

  /** Caches a namespace's ConfigMaps through a proxy, starting with these, and records each change. */
  async function watched(names = [], timing = FAST) {
    const { namespace } = await plane.tenant();
    const ref = (name) => ({ name, namespace });
    const put = (name, value = "1") => plane.admin.apply(ConfigMaps, { metadata: ref(name), data: { value } });
    const drop = (name) => plane.admin.delete(ConfigMaps, ref(name));
    for (const name of names) await put(name);

    const proxy = await startTcpProxy(plane.admin);
    onTestFinished(proxy.close);
    const changes = [];
    const source = view(ConfigMaps, { namespace, pageSize: 2 });
    const keys = (before, after) => {
      changes.push(`${after ? (before ? "changed" : "added") : "deleted"} ${(after ?? before).metadata.name}`);
      return [];
    };
    let reader;
    const allKeys = (cache) => {
      reader = cache;
      return [];
    };
    const started = await startEngine(proxy.client, [{ name: "probe", triggers: [{ view: source, keys }], allKeys }], {
      timing,
    });
    const up = () => started.metric('slipway_watch_up{resource="configmaps"');
    await expect.poll(up).toBe(1);
    const cached = () =>
      reader
        .list(source)
        .map(({ metadata }) => metadata.name)
        .sort();
    return { ...started, proxy, changes, cached, put, drop, up };
  }

  it("takes a first list from the API server's cache if asked to, which has no pages", async () => {
    const { namespace } = await plane.tenant();
    const labels = { wanted: "yes" };
    for (const name of ["a", "b", "c"]) await plane.admin.create(ConfigMaps, { metadata: { name, namespace, labels } });
    const pageSizes = async (fromServerCache) => {
      const source = view(ConfigMaps, { namespace, labels: { matchLabels: labels }, pageSize: 2, fromServerCache });
      const sizes = [];
      for await (const { items } of plane.admin.pages(source, listOptionsOf(source))) sizes.push(items.length);
      return sizes;
    };
    expect(await pageSizes(false)).toEqual([2, 1]);
    await expect.poll(() => pageSizes(true)).toEqual([3]);
  });

  it("lists in pages", async () => {
    expect((await watched(["a", "b", "c", "d", "e"])).cached()).toEqual(["a", "b", "c", "d", "e"]);
  });

  it("resumes after a cut, and replays nothing", async () => {
    const { proxy, changes, put, drop, up } = await watched(["a", "b"]);
    await drop("a");
    await expect.poll(() => changes).toEqual(["deleted a"]);
    proxy.fail("refuse");
    await put("b", "2");
    await expect.poll(up).toBe(0);
    proxy.heal();
    await put("c");
    await expect.poll(() => changes).toEqual(["deleted a", "changed b", "added c"]);
  });

  it("leaves a half-open watch at its own deadline", async () => {
    const { proxy, changes, put, logs } = await watched([], { ...FAST, watchSeconds: 2 });
    proxy.halfOpen();
    await put("a");
    await expect.poll(() => logs.some(({ error }) => error?.includes("went silent"))).toBe(true);
    await expect.poll(() => changes).toEqual(["added a"]);
  });

  it("leaves it at once when a request finds its connection dead", async () => {
    const { proxy, changes, put } = await watched([], { ...FAST, watchSeconds: 300 });
    const request = (timeoutMs) => proxy.client.with({ timeoutMs }).request({ method: "GET", path: "/version" });
    await request(30_000);
    proxy.halfOpen();
    await put("a");
    await expect(request(1)).rejects.toThrow("no answer");
    await expect.poll(() => changes).toEqual(["added a"]);
  });

  it("keeps trying through a storm of 429s, and misses nothing", async () => {
    const { proxy, changes, put, health, up } = await watched();
    proxy.fail(429);
    await put("a");
    await expect.poll(() => proxy.rejected).toBeGreaterThan(40);
    await expect.poll(up).toBe(0);
    proxy.heal();
    await expect.poll(() => changes).toEqual(["added a"]);
    expect(health.livenessProblems).toEqual([]);
  });

  it("relists on 410 after a server restart, and reports only the differences", async () => {
    const { proxy, changes, cached, put, drop, logs } = await watched(["same", "edited", "gone", "reborn"]);
    proxy.fail("refuse");
    await Promise.all([put("edited", "2"), drop("gone"), drop("reborn").then(() => put("reborn")), put("new")]);
    await plane.restartApiServer();
    proxy.heal();
    await expect
      .poll(() => changes.toSorted())
      .toEqual(["added new", "added reborn", "changed edited", "deleted gone", "deleted reborn"]);
    expect(cached()).toEqual(["edited", "new", "reborn", "same"]);
    expect(logs).toContainEqual(
      expect.objectContaining({ resource: "configmaps", error: expect.stringContaining("too old") }),
    );
  });

  it("rides out a restart under an open watch", async () => {
    const { changes, put } = await watched(["a"]);
    await plane.restartApiServer();
    await put("b");
    await expect.poll(() => changes).toEqual(["added b"]);
  });

  it("holds no more sockets after many reconnects", async () => {
    const { proxy, changes, put } = await watched([], { ...FAST, backoff: { firstMs: 0, maxMs: 0 } });
    const cutAndCount = () => {
      proxy.cut();
      return proxy.accepted;
    };
    await expect.poll(cutAndCount, { interval: 30 }).toBeGreaterThan(100);
    await put("a");
    await expect.poll(() => changes).toEqual(["added a"]);
    // One each for ConfigMaps, CRDs and APIServices, and at most as many idle.
    await expect.poll(proxy.open).toBeLessThanOrEqual(6);
  });
});
