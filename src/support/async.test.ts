import { getEventListeners } from "node:events";
import { expect, it } from "vitest";
import { mapConcurrently, Notifier, openScope, pause } from "./async.js";

it("leaves nothing on a long-lived signal", async () => {
  const { signal } = new AbortController();
  openScope(signal).close();
  await pause(0, signal);
  await new Notifier().wait(signal, 0);
  expect(getEventListeners(signal, "abort")).toEqual([]);
});

it("keeps a notification for the next wait, once", async () => {
  const notifier = new Notifier();
  notifier.notify();
  expect([await notifier.wait(), await notifier.wait(undefined, 0)]).toEqual([true, false]);
});

it("maps in order under a limit", async () => {
  let active = 0;
  let peak = 0;
  const doubled = await mapConcurrently([3, 1, 2, 0], 2, async (n) => {
    peak = Math.max(peak, ++active);
    await pause(n);
    active--;
    return n * 2;
  });
  expect({ doubled, peak }).toEqual({ doubled: [6, 2, 4, 0], peak: 2 });
});

it("starts no more work after a failure", async () => {
  const started = [];
  const work = async (n) => {
    started.push(n);
    throw new Error("no");
  };
  await expect(mapConcurrently([1, 2, 3], 1, work)).rejects.toThrow("no");
  expect(started).toEqual([1]);
});
