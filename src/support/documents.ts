import { LineCounter, parseAllDocuments, stringify } from "yaml";
import { InvalidInputError, messageOf } from "./errors.js";
import { inputName, readText } from "./files.js";

/** The non-empty YAML or JSON documents in `text`. Errors give a position but quote nothing: files hold secrets. */
export function parseDocuments(text: string, source: string): unknown[] {
  const lineCounter = new LineCounter();
  const options = { lineCounter, prettyErrors: false, merge: true, logLevel: "error" } as const;
  return parseAllDocuments(text, options)
    .map((document): unknown => {
      const [problem] = document.errors;
      if (problem) {
        const { line, col } = lineCounter.linePos(problem.pos[0]);
        const reason = problem.message.replace(/: .*/s, "");
        throw new InvalidInputError(`${source}, line ${line}, column ${col}: ${reason}`);
      }
      try {
        return document.toJS();
      } catch (cause) {
        throw new InvalidInputError(`${source}: ${messageOf(cause)}`, { cause });
      }
    })
    .filter((value) => value !== null && value !== undefined);
}

/** Reads every document of a file, or of standard input for `-`. */
export async function readDocuments(path: string): Promise<unknown[]> {
  return parseDocuments(await readText(path), inputName(path));
}

/** Reads a file that holds one document. An empty file gives undefined. */
export async function readDocument(path: string): Promise<unknown> {
  const documents = await readDocuments(path);
  if (documents.length > 1) {
    throw new InvalidInputError(`${inputName(path)} holds ${documents.length} documents, but one is expected`);
  }
  return documents[0];
}

/** YAML that reads the same under 1.1, which kubectl speaks: `on`, `no` and `1_000` are quoted. */
export function toYaml(...documents: readonly unknown[]): string {
  const options = { compat: "yaml-1.1", aliasDuplicateObjects: false, lineWidth: 0 } as const;
  return documents.map((document) => stringify(document, options)).join("---\n");
}
