import { expect, it } from "vitest";
import { mayRun } from "./trust.js";

it.for([
  ["is signed", { generation: 2, canrun: false, signed: true }, true],
  ["is not signed", { generation: 1, canrun: false, signed: false }, false],
  ["ran before signatures existed", { generation: 1, canrun: true, signed: false }, true],
  ["has run, and was then edited without a signature", { generation: 2, canrun: true, signed: false }, false],
])("decides whether to create the items of a wrapper that %s", ([, { generation, canrun, signed }, expected]) => {
  expect(mayRun({ verify: () => signed }, {}, { metadata: { generation }, status: { canrun } })).toBe(expected);
});
