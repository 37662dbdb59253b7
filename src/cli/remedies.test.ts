import { expect, it } from "vitest";
import { REMEDIES, remedyFor } from "../explain/remedies.js";
import { createProgram } from "./program.js";

const commands = Object.keys(REMEDIES)
  .flatMap((reason) =>
    ["RayJob", "AppWrapper"].map((kind) => remedyFor(reason, "", { kind, name: "a", namespace: "n" })),
  )
  .flatMap((remedy) => [...remedy.matchAll(/`slipway ([^`]+)`/g)].map(([, words]) => words));

it.each([...new Set(commands)])("a remedy's `slipway %s` has only flags and arguments that exist", async (words) => {
  let reached = false;
  const disarm = (command) => {
    if (command.commands.length === 0)
      command.action(() => {
        reached = true;
      });
    for (const child of command.commands) disarm(child);
    return command;
  };
  await disarm(createProgram()).parseAsync(words.split(" "), { from: "user" });
  expect([reached, words]).toEqual([true, expect.not.stringMatching(/[{}]|NAME/)]);
});
