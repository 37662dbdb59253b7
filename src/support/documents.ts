import { type Document, isPair, isScalar, Lexer, LineCounter, parseAllDocuments, stringify, visit } from "yaml";
import { InvalidInputError, messageOf } from "./errors.js";
import { inputName, readText } from "./files.js";

/** The parser needs up to 300 bytes for each token, and looks through all earlier aliases for each alias. */
const MAX_TOKENS = 1_000_000;
const MAX_ALIASES = 5000;
/** Maps whose values are all text, whatever they look like. */
const TEXT_MAPS = ["envs", "env_vars", "labels", "annotations"];

/** The non-empty YAML or JSON documents in `text`. Errors give a position but quote nothing: files hold secrets. */
export function parseDocuments(text: string, source: string, revise?: (document: Document) => void): unknown[] {
  const lineCounter = new LineCounter();
  const failAt = (offset: number, reason: string): never => {
    const { line, col } = lineCounter.linePos(offset);
    throw new InvalidInputError(`${source}, line ${line}, column ${col}: ${reason}`);
  };
  // The library's own check for repeated keys takes quadratic time.
  const options = { lineCounter, prettyErrors: false, merge: true, uniqueKeys: false, logLevel: "error" } as const;
  return parseAllDocuments(text, options)
    .map((document): unknown => {
      const [problem] = document.errors;
      if (problem) {
        const fence = text.search(/^```/m);
        if (fence >= 0) failAt(fence, "this is a Markdown code fence; keep only the YAML inside it");
        failAt(problem.pos[0], problem.message.replace(/: .*/s, ""));
      }
      const repeated = repeatedKeyIn(document);
      if (repeated !== undefined) failAt(repeated, "Map keys must be unique");
      revise?.(document);
      try {
        return document.toJS();
      } catch (cause) {
        throw new InvalidInputError(`${source}: ${messageOf(cause)}`, { cause });
      }
    })
    .filter((value) => value !== null && value !== undefined);
}

/** Reads the Kubernetes objects in a file, or in standard input for `-`. Their values have the types that kubectl gives. */
export async function readDocuments(path: string): Promise<unknown[]> {
  return parseDocuments(await readYamlText(path), inputName(path), readOctals);
}

/** To kubectl, a file mode such as `0644` is octal. YAML 1.2 would read it as decimal. */
function readOctals(document: Document): void {
  visit(document, {
    Scalar(_, node) {
      if (typeof node.value === "number" && /^0[0-7]+$/.test(node.source ?? ""))
        node.value = Number.parseInt(node.source ?? "", 8);
    },
  });
}

/** Reads a file of options or settings, with its values as they were typed. An empty file gives undefined. */
export async function readDocument(path: string): Promise<unknown> {
  const documents = parseDocuments(await readYamlText(path), inputName(path), keepAsTyped);
  if (documents.length > 1) {
    throw new InvalidInputError(`${inputName(path)} holds ${documents.length} documents, but one is expected`);
  }
  return documents[0];
}

async function readYamlText(path: string): Promise<string> {
  const text = withoutPasteMarks(await readText(path));
  let [tokens, aliases] = [0, 0];
  for (const token of new Lexer().lex(text)) {
    if (++tokens > MAX_TOKENS) throw new InvalidInputError(`${inputName(path)} holds too many values to be read`);
    if (token.startsWith("*") && ++aliases > MAX_ALIASES) {
      throw new InvalidInputError(`${inputName(path)} holds more than ${MAX_ALIASES} aliases`);
    }
  }
  return text;
}

/** Text from a web page may have a code fence round it, and non-breaking spaces where YAML needs plain ones. */
function withoutPasteMarks(text: string): string {
  const isFenced = text.trimStart().startsWith("```") && text.trimEnd().endsWith("\n```");
  return (isFenced ? text.replace(/^```.*/gm, "") : text).replace(
    /^[ \u00A0-]*(?:[\w./-]{1,253}:[ \u00A0]+)?/gm,
    (start) => start.replaceAll("\u00A0", " "),
  );
}

/** A number that would be written differently, such as `3.10` or `007`, stays text. Schemas take it for either. */
function keepAsTyped(document: Document): void {
  visit(document, {
    Scalar(role, node, path): void {
      if (node.type !== "PLAIN" || node.tag || !node.source || node.source === String(node.value)) return;
      const owner = path.at(-3);
      const isText = role === "value" && isPair(owner) && TEXT_MAPS.includes(String(owner.key));
      if (isText || typeof node.value === "number") node.value = node.source;
    },
  });
}

/** The offset of the first key that its map holds twice. */
function repeatedKeyIn(document: Document): number | undefined {
  let offset: number | undefined;
  visit(document, {
    Map(_, { items }): void {
      const seen = new Set<unknown>();
      for (const { key } of items) {
        if (!isScalar(key)) continue;
        if (seen.has(key.value)) offset ??= key.range?.[0];
        seen.add(key.value);
      }
    },
  });
  return offset;
}

/** YAML that reads the same under 1.1, which kubectl speaks: `on`, `no` and `1_000` are quoted. */
export function toYaml(...documents: readonly unknown[]): string {
  const options = { compat: "yaml-1.1", aliasDuplicateObjects: false, lineWidth: 0 } as const;
  return documents.map((document) => stringify(document, options)).join("---\n");
}
