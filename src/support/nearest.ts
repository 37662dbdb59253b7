import { distance } from "fastest-levenshtein";

/** The candidates closest to a mistyped name, best first. Those that are nothing like it are left out. */
export function nearest(name: string, candidates: Iterable<string>, count = 1): string[] {
  const wanted = name.slice(0, 256).toLowerCase();
  return [...candidates]
    .map((candidate) => ({ candidate, edits: distance(wanted, candidate.toLowerCase()) }))
    .filter(({ candidate, edits }) => edits <= Math.max(wanted.length, candidate.length) * 0.6)
    .sort((a, b) => a.edits - b.edits)
    .slice(0, count)
    .map(({ candidate }) => candidate);
}

/** ` Did you mean "x"?`, or nothing. */
export function didYouMean(name: string, candidates: Iterable<string>): string {
  const [best] = nearest(name, candidates);
  return best === undefined ? "" : ` Did you mean "${best}"?`;
}
