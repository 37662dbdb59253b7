/**
 * The base class of Slipway's errors. Its message says what happened, in words that are fit to show to a user.
 *
 * @example
 * if (error instanceof SlipwayError) console.error(error.message, error.hint ?? "");
 */
export class SlipwayError extends Error {
  override name = "SlipwayError";
  /** What to do about it, if there is advice to give. */
  readonly hint: string | undefined;

  constructor(message: string, options: { hint?: string; cause?: unknown } = {}) {
    super(message, { cause: options.cause });
    this.hint = options.hint;
  }
}

/** An option, setting or file is wrong. The message names the field. */
export class InvalidInputError extends SlipwayError {
  override name = "InvalidInputError";
}

/** A wait reached its time limit. The work that it waited for is not stopped. */
export class TimeoutError extends SlipwayError {
  override name = "TimeoutError";
}

export function messageOf(error: unknown): string {
  // Node reports a failed connection to a name with several addresses as an AggregateError with no message.
  if (error instanceof AggregateError && !error.message) return messageOf(error.errors[0]);
  return error instanceof Error ? error.message : String(error);
}

/** The system error code, such as `ENOENT`. */
export function codeOf(error: unknown): string | undefined {
  return error instanceof Error && "code" in error && typeof error.code === "string" ? error.code : undefined;
}
