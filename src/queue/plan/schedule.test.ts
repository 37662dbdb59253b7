import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { MINUTE, VirtualQueue } from "../../../test/support/virtual-queue.js";
import { forecast, queueOrder } from "./forecast.js";

/** Submits a one-GPU job every minute, each of which runs for three. */
function stream(queue, minutes, options = {}) {
  for (let minute = 0; minute < minutes; minute++) {
    queue.submit(`small-${queue.now}`, { minutes: 3, ...options });
    queue.run(1);
  }
}

describe("turns", () => {
  const order = (queue) => queue.run(60).started.map(({ uid }) => uid);

  it("lets namespaces take turns, whatever priority they claim", () => {
    const queue = new VirtualQueue([1]);
    for (const n of [1, 2, 3]) queue.submit(`a${n}`, { namespace: "a", priority: 100 * n });
    for (const n of [1, 2]) queue.submit(`b${n}`, { namespace: "b" });
    expect(order(queue)).toEqual(["a3", "b1", "a2", "b2", "a1"]);
  });

  it("counts a named namespace's priorities across namespaces, up to its cap", () => {
    const queue = new VirtualQueue([1], { caps: { a: 5, b: 50 } });
    queue.submit("other", { namespace: "c", priority: 1000 });
    queue.submit("capped", { namespace: "a", priority: 1000 });
    queue.submit("urgent", { namespace: "b", priority: 10 });
    expect(order(queue)).toEqual(["urgent", "capped", "other"]);
  });

  it("puts a namespace that ran lately behind one that did not", () => {
    const queue = new VirtualQueue([1]);
    queue.submit("first", { namespace: "a", minutes: 10 });
    queue.run(10);
    queue.submit("again", { namespace: "a" });
    queue.submit("newcomer", { namespace: "b" });
    expect(order(queue)).toEqual(["first", "newcomer", "again"]);
  });
});

describe("reservations", () => {
  const startOf = (queue, uid) => queue.started.find((one) => one.uid === uid)?.minute;

  it("starts a gang that a stream of small jobs would starve", () => {
    const queue = new VirtualQueue([3]);
    stream(queue, 5);
    queue.submit("gang", { pods: 3 });
    stream(queue, 20);
    expect(startOf(queue, "gang")).toBeLessThanOrEqual(9);
  });

  it.for([
    ["ends in the gap by its limit", { minutes: 5, limit: 5 }, 1],
    ["would outlast the gap", { minutes: 5, limit: 20 }, 11],
    ["states no limit", { minutes: 5 }, 11],
    ["has a higher priority in the gang's namespace", { minutes: 5, priority: 1 }, 1],
  ])("decides by stated limits about later work that %s", ([, later, minute]) => {
    const queue = new VirtualQueue([2]);
    queue.submit("running", { minutes: 10, limit: 10 });
    queue.submit("gang", { pods: 2 });
    queue.run(1).submit("later", later);
    queue.run(30);
    expect([startOf(queue, "later"), startOf(queue, "gang")]).toEqual([minute, 10]);
  });

  it("holds only its own nodes, and steers later work away from them", () => {
    const queue = new VirtualQueue([4, 1]);
    queue.submit("running", { minutes: 10 });
    queue.submit("gang", { gpus: 4 });
    queue.run(1).submit("beside", { minutes: 5 });
    queue.submit("behind");
    queue.run(1);
    expect(queue.started.at(-1)).toMatchObject({ uid: "beside", assignments: [{ node: "n1" }], avoid: ["n0"] });
    expect(queue.causes.get("behind")).toBe("BehindReservation");
  });

  it("gives none to a gang that the cluster could never hold, or that has machines on order", () => {
    const queue = new VirtualQueue([2]);
    queue.submit("running", { minutes: 10 });
    queue.submit("giant", { pods: 3 });
    queue.submit("with-machines", { pods: 2, hasMachines: true });
    queue.run(2).submit("small");
    expect(startOf(queue.run(1), "small")).toBe(2);
  });

  it("keeps one for each set of nodes that no earlier gang waits for", () => {
    const queue = new VirtualQueue([2, 2]);
    for (const node of ["n0", "n1"]) {
      queue.submit(`running-${node}`, { minutes: 10, node });
      queue.submit(`gang-${node}`, { pods: 2, node });
      queue.submit(`second-${node}`, { pods: 2, node });
    }
    expect(queue.run(2).memo.reservations.map(({ uid }) => uid)).toEqual(["gang-n0", "gang-n1"]);
  });

  it("lapses while none of its nodes frees room, and then lasts twice as long", () => {
    const queue = new VirtualQueue([2], { timeout: 10 * MINUTE });
    queue.submit("service", { minutes: 1000 });
    queue.submit("gang", { pods: 2 });
    queue.run(1).submit("first");
    queue.run(24).submit("second");
    queue.run(60);
    expect([startOf(queue, "first"), startOf(queue, "second")]).toEqual([10.5, 40.5]);
  });
});

it.for([
  ["a filler", { priority: -1, kind: "other" }, true],
  ["a pod of the same priority", { priority: 0, kind: "other" }, false],
  ["a DaemonSet's pod", { priority: -1, kind: "daemon" }, false],
  ["work that the queue dispatched", { priority: -1, kind: "queued" }, false],
])("counts room that %s takes as free only if it would be preempted", ([, occupant, starts]) => {
  const queue = new VirtualQueue([1]);
  queue.pods.push({ node: "n0", gpus: 1, ...occupant });
  queue.submit("work");
  expect(queue.run(0.5).started.length > 0).toBe(starts);
});

it("estimates starts from stated limits, as far as they reach", () => {
  const queue = new VirtualQueue([1]);
  queue.submit("running", { minutes: 10, limit: 10 });
  for (const [uid, limit] of [["second", 20], ["third"], ["fourth", 5]]) queue.submit(uid, { limit });
  const room = queue.run(0.5).room();
  const estimates = forecast(queueOrder(queue.waiting, room), room, queue.now);
  expect([...estimates].map(([uid, at]) => [uid, (at - queue.start) / MINUTE])).toEqual([
    ["second", 10],
    ["third", 30],
  ]);
});

describe("whatever the others submit", () => {
  const nodes = fc.array(fc.integer({ min: 1, max: 4 }), { minLength: 1, maxLength: 4 });
  const rival = fc.record({
    namespace: fc.constantFrom("a", "b", "c"),
    priority: fc.integer({ min: 0, max: 1000 }),
    pods: fc.integer({ min: 1, max: 3 }),
    gpus: fc.integer({ min: 1, max: 5 }),
    minutes: fc.integer({ min: 1, max: 20 }),
    statesLimit: fc.boolean(),
  });
  const rivals = fc.array(rival, { minLength: 1, maxLength: 8 });
  /** Keeps two of each rival waiting at all times. */
  const compete = (queue, kinds, minutes, until = () => false) => {
    for (let minute = 0; minute < minutes && !until(); minute++) {
      for (const [kind, { statesLimit, ...options }] of kinds.entries()) {
        const prefix = `rival-${kind}-`;
        if (queue.waiting.filter(({ uid }) => uid.startsWith(prefix)).length >= 2) continue;
        queue.submit(prefix + queue.now, { ...options, limit: statesLimit ? options.minutes : undefined });
      }
      queue.run(1);
    }
  };

  it("a gang that needs the whole cluster starts within a bound", () => {
    const property = fc.property(nodes, rivals, fc.integer({ min: 1, max: 30 }), (sizes, kinds, timeout) => {
      const queue = new VirtualQueue(sizes, { timeout: timeout * MINUTE });
      compete(queue, kinds, 10);
      queue.submit("gang", { namespace: "modest", pods: sizes.reduce((a, b) => a + b) });
      const started = () => queue.started.some(({ uid }) => uid === "gang");
      compete(queue, kinds, 240, started);
      expect(started()).toBe(true);
    });
    fc.assert(property, { seed: 15, numRuns: 100 });
  });

  it("no backfilled work delays a reservation, and no node is overbooked", () => {
    const property = fc.property(nodes, rivals, (sizes, kinds) => {
      const queue = new VirtualQueue(sizes);
      compete(
        queue,
        kinds.map((kind) => ({ ...kind, priority: 0 })),
        90,
      );
      // The work that was on its nodes when it was made is all that a reservation may have to wait for.
      for (const [uid, clearAt] of queue.reservedUntil) {
        const minute = queue.started.find((one) => one.uid === uid)?.minute;
        if (clearAt < queue.now - MINUTE) expect(minute).toBeLessThanOrEqual((clearAt - queue.start) / MINUTE);
      }
      expect(queue.overbooked).toBe(false);
    });
    fc.assert(property, { seed: 15, numRuns: 100 });
  });
});
