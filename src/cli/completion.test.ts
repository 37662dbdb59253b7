import { expect, it } from "vitest";
import { complete } from "./completion.js";
import { createProgram } from "./program.js";

it.each([
  ["doc", ["doctor"]],
  ["__", []],
  ["-n ray ray u", ["up"]],
  ["explain ray", ["ray/", "rayjob/"]],
  ["explain ray/a --w", ["--watch"]],
  ["queue list -o ", ["json", "yaml"]],
  ["queue list --kubec", ["--kubeconfig"]],
  ["--kubeconfig ", []],
  ["completion ", ["bash", "zsh"]],
  ["job submit -- python --", []],
])("%j completes to %j", (line, wanted) => expect(complete(createProgram(), line.split(" "))).toEqual(wanted));
