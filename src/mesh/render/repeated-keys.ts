// Published manifests repeat keys in a mapping, which kustomize 5 refuses. Here the last one wins.
import { isScalar, parseAllDocuments, visit, type YAMLMap } from "yaml";
import { messageOf } from "../../support/errors.js";

type Span = readonly [start: number, end: number];

export function isRepeatedKeyError(error: unknown): boolean {
  return /mapping key ".*" already defined/.test(messageOf(error));
}

/** The overridden entries are cut out of the text, so that all else reads exactly as it did. */
export function withoutRepeatedKeys(text: string): string {
  const spans: Span[] = [];
  for (const document of parseAllDocuments(text, { uniqueKeys: false, logLevel: "silent" })) {
    visit(document, { Map: (_, map) => void spans.push(...overridden(map)) });
  }
  let kept = "";
  let position = 0;
  for (const [start, end] of spans.sort(([a], [b]) => a - b)) {
    kept += text.slice(position, start);
    position = Math.max(position, end);
  }
  return kept + text.slice(position);
}

/** An entry reaches from its key to the next key, so the next one takes over its indentation or its list's dash. */
function overridden({ items }: YAMLMap): Span[] {
  const keys = items.flatMap(({ key }) => (isScalar(key) && key.range ? { name: key.source, at: key.range[0] } : []));
  if (keys.length < items.length) return [];
  const last = new Map(keys.map((key) => [key.name, key]));
  return keys.flatMap((key, index): Span[] => {
    const next = keys[index + 1];
    return next && last.get(key.name) !== key ? [[key.at, next.at]] : [];
  });
}
