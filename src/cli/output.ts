import { Option } from "commander";
import { formatDuration } from "../support/duration.js";
import { note, print, printable } from "./terminal.js";

export type OutputFormat = "json" | "yaml";

export function outputOption(): Option {
  return new Option("-o, --output <format>", "print for programs").choices(["json", "yaml"]);
}

export async function printData(value: unknown, format: OutputFormat): Promise<void> {
  if (format === "json") return print(JSON.stringify(value, undefined, 2));
  const { toYaml } = await import("../support/documents.js");
  process.stdout.write(toYaml(value));
}

/** Prints objects so that `kubectl apply -f -` reads them: YAML documents, or a JSON List. */
export async function printManifests(objects: readonly unknown[], format: OutputFormat = "yaml"): Promise<void> {
  if (format === "json") return printData({ apiVersion: "v1", kind: "List", items: objects }, format);
  const { toYaml } = await import("../support/documents.js");
  process.stdout.write(toYaml(...objects));
}

/** Cells by heading. */
export type Columns<Row> = Readonly<Record<string, (row: Row) => string | number | undefined>>;

/** Prints rows as a table, or as data if a format was asked for. `empty` goes to stderr when there are none. */
export async function printList<Row>(
  rows: readonly Row[],
  { columns, empty, format }: { columns: Columns<Row>; empty: string; format: OutputFormat | undefined },
): Promise<void> {
  if (format) return printData(rows, format);
  if (rows.length === 0) return note(empty);
  print(formatTable(rows, columns));
}

function formatTable<Row>(rows: readonly Row[], columns: Columns<Row>): string {
  const cellsOf = (row: Row): string[] =>
    Object.values(columns).map((cell) => printable(String(cell(row) ?? "-")).replace(/\s+/g, " "));
  const headings = Object.keys(columns);
  const lines = [headings, ...rows.map(cellsOf)];
  const widths = headings.map((_, column) =>
    lines.reduce((widest, line) => Math.max(widest, line[column]?.length ?? 0), 0),
  );
  return lines
    .map((line) =>
      line
        .map((cell, column) => cell.padEnd(widths[column] ?? 0))
        .join("   ")
        .trimEnd(),
    )
    .join("\n");
}

/** One line for each field that has a value. */
export function printFields(fields: Readonly<Record<string, string | number | undefined>>): void {
  const shown = Object.entries(fields).filter(([, value]) => value !== undefined && value !== "");
  const width = Math.max(...shown.map(([label]) => label.length)) + 2;
  for (const [label, value] of shown) print(`${`${label}:`.padEnd(width)} ${printable(String(value))}`);
}

export function ageOf(time: string | undefined): string | undefined {
  return time && formatDuration(Date.now() - Date.parse(time));
}
