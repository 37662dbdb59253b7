import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, it } from "vitest";
import { parseDocuments, readDocument, readDocuments, toYaml } from "./documents.js";
import { MAX_INPUT_BYTES } from "./files.js";

const directory = await mkdtemp(join(tmpdir(), "slipway-documents-"));
afterAll(() => rm(directory, { recursive: true }));

async function saved(content) {
  const path = join(directory, "file.yaml");
  await writeFile(path, content);
  return path;
}

const text = "name: café\nscript: |\n  a\n  b\n";

it.each([
  ["a BOM", `\uFEFF${text}`],
  ["CRLF", text.replaceAll("\n", "\r\n")],
  ["UTF-16", Buffer.from(`\uFEFF${text}`, "utf16le")],
  ["Windows-1252", Buffer.from(text, "latin1")],
  ["empty documents around it", `---\n# nothing\n---\n${text}---\n`],
  ["JSON", JSON.stringify({ name: "café", script: "a\nb\n" })],
])("reads a file with %s like a clean one", async (_name, content) => {
  expect(await readDocument(await saved(content))).toEqual({ name: "café", script: "a\nb\n" });
});

it("refuses several documents where one is expected", async () => {
  await expect(readDocument(await saved("a: 1\n---\nb: 2\n"))).rejects.toThrow("holds 2 documents");
});

it("refuses a missing or oversized file", async () => {
  await expect(readDocuments(join(directory, "absent"))).rejects.toThrow(/absent: no such file/);
  await expect(readDocuments(await saved(Buffer.alloc(MAX_INPUT_BYTES + 1)))).rejects.toThrow("limit of 8 MiB");
});

it("places a syntax error without quoting the file", () => {
  const parse = () => parseDocuments("a: 1\ntoken: hunter2: x\n", "config");
  expect(parse).toThrow(/^config, line 2, column \d+: /);
  expect(parse).not.toThrow(/hunter2/);
});

it("refuses an alias bomb", () => {
  const levels = Array.from({ length: 9 }, (_, i) => `l${i + 1}: &l${i + 1} [${Array(9).fill(`*l${i}`)}]`);
  expect(() => parseDocuments(["l0: &l0 x", ...levels].join("\n"), "bomb")).toThrow(/bomb: .*alias/i);
});

it("quotes what kubectl would read as a boolean", () => {
  expect(toYaml({ a: "on" }, { b: "no" })).toBe('a: "on"\n---\nb: "no"\n');
});
