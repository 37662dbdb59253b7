import { stringify } from "csv-stringify/sync";
import { type CostGrouping, type CostRow, costOf } from "./cost.js";

const LABELS: Readonly<Record<CostGrouping, readonly string[]>> = {
  namespace: ["namespace"],
  workload: ["namespace", "workload"],
  type: ["type"],
  day: ["day", "namespace"],
};

/** An unknown amount is an empty cell. A name that a spreadsheet would take for a formula or a number stays text. */
export function costAsCsv(rows: readonly CostRow[], by: CostGrouping): string {
  const columns = [...LABELS[by], ...Object.keys(costOf([]))];
  const asText = (name: string): string => (/^(\d[\d.]*(e-?\d+)?|true|false)$/i.test(name) ? `'${name}` : name);
  return stringify([...rows], { header: true, columns, escape_formulas: true, cast: { string: asText } });
}
