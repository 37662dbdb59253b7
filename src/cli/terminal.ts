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

/** Text from the cluster, without the control characters by which its author could drive the reader's terminal. */
export function printable(text: string): string {
  return text.replace(/[^\P{Cc}\n\t]/gu, "\uFFFD");
}
