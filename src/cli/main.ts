#!/usr/bin/env node
import { codeOf } from "../support/errors.js";
import { reportFailure } from "./failure.js";
import { createProgram } from "./program.js";

// A reader that closes the pipe early, such as `head`, is not a failure.
process.stdout.on("error", (error) => process.exit(codeOf(error) === "EPIPE" ? 0 : reportFailure(error)));

try {
  await createProgram().parseAsync();
} catch (error) {
  process.exitCode = reportFailure(error);
}
