// Parsers for option values. Commander turns their errors into a usage message.
import { InvalidArgumentError } from "commander";
import { parseDuration } from "../support/duration.js";

export function asCount(text: string): number {
  if (!/^\d{1,9}$/.test(text)) throw new InvalidArgumentError("Give a whole number, 0 or more.");
  return Number(text);
}

/** A duration, as milliseconds. */
export function asDuration(text: string): number {
  const ms = parseDuration(text);
  if (ms === undefined || ms < 0) throw new InvalidArgumentError("Give a duration such as 90s, 15m or 1h30m.");
  return ms;
}

export function asList(text: string): string[] {
  return text.split(",").flatMap((item) => item.trim() || []);
}

/** For an option that may be repeated: collects `KEY=VALUE`. */
export function asPairs(text: string, earlier: Record<string, string> = {}): Record<string, string> {
  const equals = text.indexOf("=");
  if (equals < 1) throw new InvalidArgumentError("Give KEY=VALUE.");
  return { ...earlier, [text.slice(0, equals)]: text.slice(equals + 1) };
}
