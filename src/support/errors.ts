/** A failure with a message that is fit to show: what happened and, in `hint`, what to do about it. */
export class SlipwayError extends Error {
  override name = "SlipwayError";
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

/** A wait ended before its condition held. */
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
