import { Readable } from "node:stream";
import fc from "fast-check";
import { expect, it } from "vitest";
import { decodeWatch } from "./watch-stream.js";

async function decode(...chunks) {
  const events = [];
  for await (const event of decodeWatch(Readable.from(chunks.map((chunk) => Buffer.from(chunk))))) events.push(event);
  return events;
}

const added = (name) => ({ type: "ADDED", object: { metadata: { name } } });

it("gives the same events wherever the bytes are split", async () => {
  await fc.assert(
    fc.asyncProperty(fc.array(fc.string({ unit: "grapheme" })), fc.array(fc.nat(400)), async (names, cuts) => {
      const bytes = Buffer.from(names.map((name) => `${JSON.stringify(added(name))}\n`).join(""));
      const edges = [0, ...cuts.toSorted((a, b) => a - b)];
      expect(await decode(...edges.map((start, i) => bytes.subarray(start, edges[i + 1])))).toEqual(names.map(added));
    }),
    { seed: 1 },
  );
});

it("drops an event that was cut off", async () => {
  expect(await decode(`${JSON.stringify(added("a"))}\n{"type":"ADD`)).toEqual([added("a")]);
});

it("throws an in-stream error with its status", async () => {
  const line = JSON.stringify({ type: "ERROR", object: { code: 410, reason: "Expired", message: "too old" } });
  await expect(decode(`${line}\n`)).rejects.toMatchObject({ status: 410, message: "too old" });
});

it.each(["<html>secret", "[]", '{"type":"ADDED","object":{}}'])("refuses %s without quoting it", async (line) => {
  await expect(decode(`${line}\n`)).rejects.toThrow(/^the API server sent a malformed watch event$/);
});
