import { CommanderError } from "commander";
import { messageOf, SlipwayError } from "../support/errors.js";
import { note, printable } from "./terminal.js";

/** The command line itself is wrong. Exits 2. */
export class UsageError extends SlipwayError {
  override name = "UsageError";
}

/** The user pressed Ctrl-C, or the process was told to stop. */
export class InterruptedError extends SlipwayError {
  override name = "InterruptedError";
}

/** Prints what happened and what to do, and returns the exit code. */
export function reportFailure(error: unknown): number {
  // Commander has printed its own message, or the help that was asked for.
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : 2;
  // Node wraps a signal's reason in an AbortError.
  if (error instanceof Error && error.name === "AbortError" && error.cause) return reportFailure(error.cause);

  note(`error: ${printable(messageOf(error))}`);
  if (error instanceof SlipwayError && error.hint) note(error.hint);
  if (process.env.SLIPWAY_DEBUG && error instanceof Error) note(error.stack ?? "");
  if (error instanceof InterruptedError) return 130;
  return error instanceof UsageError ? 2 : 1;
}
