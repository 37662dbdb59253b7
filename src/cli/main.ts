#!/usr/bin/env node
import { codeOf } from "../support/errors.js";
import { reportFailure } from "./failure.js";
import { createProgram } from "./program.js";

// A reader that has seen enough, such as `head`, is no failure.
process.stdout.on("error", (error) => process.exit(codeOf(error) === "EPIPE" ? 0 : reportFailure(error)));

try {
  await createProgram().parseAsync();
} catch (error) {
  process.exitCode = reportFailure(error);
}
