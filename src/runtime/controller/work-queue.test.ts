import { afterEach, beforeEach, expect, it, vi } from "vitest";
import { WorkQueue } from "./work-queue.js";

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

/** A queue whose every run takes `runMs` of virtual time. */
function queueOf({ concurrency = 1, runMs = 10 } = {}) {
  const started = [];
  const work = (key) => {
    started.push(key);
    return new Promise((resolve) => setTimeout(resolve, runMs));
  };
  return { queue: new WorkQueue({ concurrency, work }), started };
}

it("merges duplicates", async () => {
  const { queue, started } = queueOf();
  for (const key of "abab") queue.add(key);
  await vi.runAllTimersAsync();
  expect(started).toEqual(["a", "b"]);
});

it("runs a key added mid-run again, but not at the same time", async () => {
  const { queue, started } = queueOf({ concurrency: 4 });
  queue.add("a");
  await vi.advanceTimersByTimeAsync(1);
  queue.add("a");
  queue.add("a");
  await vi.advanceTimersByTimeAsync(5);
  expect(started).toEqual(["a"]);
  await vi.runAllTimersAsync();
  expect(started).toEqual(["a", "a"]);
});

it("bounds its workers", async () => {
  const { queue, started } = queueOf({ concurrency: 2 });
  for (const key of "abc") queue.add(key);
  await vi.advanceTimersByTimeAsync(5);
  expect({ started, depth: queue.depth }).toEqual({ started: ["a", "b"], depth: 1 });
});

it("puts changes before routine keys", async () => {
  const { queue, started } = queueOf();
  for (const key of "abc") queue.add(key, "routine");
  queue.add("d");
  queue.add("c");
  await vi.runAllTimersAsync();
  expect(started).toEqual(["d", "c", "a", "b"]);
});

it("keeps the earlier of two delays", async () => {
  const { queue, started } = queueOf();
  for (const ms of [500, 100, 900]) queue.addAfter("a", ms);
  await vi.advanceTimersByTimeAsync(105);
  expect(started).toEqual(["a"]);
  await vi.runAllTimersAsync();
  expect(started).toEqual(["a"]);
});

it("does not fire at once on a delay too long for a timer", async () => {
  const { queue, started } = queueOf();
  queue.addAfter("a", 365 * 86_400_000);
  await vi.advanceTimersByTimeAsync(86_400_000);
  expect(started).toEqual([]);
});

it("backs off from 5 ms to 1000 s, until told to forget", () => {
  const { queue } = queueOf();
  const addAfter = vi.spyOn(queue, "addAfter");
  for (let i = 0; i < 20; i++) queue.retry("a");
  queue.forget("a");
  queue.retry("a");
  const delays = addAfter.mock.calls.map(([, ms]) => ms);
  expect([...delays.slice(0, 3), ...delays.slice(-2)]).toEqual([5, 10, 20, 1_000_000, 5]);
});

it("finishes what runs on close, and starts nothing else", async () => {
  const { queue, started } = queueOf();
  for (const key of "ab") queue.add(key);
  queue.addAfter("c", 50);
  await vi.advanceTimersByTimeAsync(1);
  const closed = vi.fn();
  void queue.close().then(closed);
  await vi.advanceTimersByTimeAsync(5);
  expect(closed).not.toHaveBeenCalled();
  await vi.runAllTimersAsync();
  expect(closed).toHaveBeenCalled();
  expect(started).toEqual(["a"]);
});
