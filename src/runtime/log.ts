import { destination, type Logger, pino, stdTimeFunctions } from "pino";
import { messageOf, SlipwayError } from "../support/errors.js";

export type { Logger };
export const LOG_LEVELS = ["debug", "info", "warn", "error", "silent"] as const;
export type LogLevel = (typeof LOG_LEVELS)[number];

/** JSON lines on stderr. Log a failure as `log.warn({ error }, "what failed")`. */
export function createLogger(level: LogLevel, sink?: { write(line: string): void }): Logger {
  return pino(
    {
      level,
      base: undefined,
      timestamp: stdTimeFunctions.isoTime,
      formatters: { level: (label) => ({ level: label }) },
      // Only the message, because an error's other fields can hold a request and its headers. A bug gets its stack.
      serializers: { error: (error: unknown) => (isBug(error) ? error.stack : messageOf(error)) },
    },
    sink ?? destination({ dest: 2, sync: true }),
  );
}

/** Whether this is a mistake in our code, as opposed to a failure that the code foresaw. */
export function isBug(error: unknown): error is Error {
  return error instanceof Error && !(error instanceof SlipwayError || error instanceof DOMException || "code" in error);
}
