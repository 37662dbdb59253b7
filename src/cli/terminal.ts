import { styleText } from "node:util";

type Style = Parameters<typeof styleText>[0];

/** Results go to stdout. */
export function print(text: string): void {
  process.stdout.write(`${text}\n`);
}

/** Progress and advice go to stderr. */
export function note(text: string): void {
  process.stderr.write(`${text}\n`);
}

/** Colours text only for a terminal that wants it. */
export function paint(style: Style, text: string, stream: NodeJS.WriteStream = process.stderr): string {
  return stream.isTTY && stream.hasColors() ? styleText(style, text) : text;
}

/**
 * Removes control characters from text that comes from the cluster, so that its author cannot control the reader's
 * terminal.
 */
export function printable(text: string): string {
  return text.replace(/[^\P{Cc}\n\t]/gu, "\uFFFD");
}
