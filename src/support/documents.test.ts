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
  ["empty documents around it", `---\n# nothing\n---\n${text}---\n`],
  ["a Markdown fence", `\`\`\`yaml\n${text}\`\`\`\n`],
  ["non-breaking spaces", text.replaceAll(" ", "\u00A0")],
  ["JSON", JSON.stringify({ name: "café", script: "a\nb\n" })],
])("reads a file with %s like a clean one", async (_name, content) => {
  expect(await readDocument(await saved(content))).toEqual({ name: "café", script: "a\nb\n" });
});

it.each([
  ["Windows-1252", Buffer.from(text, "latin1")],
  ["UTF-16 with no byte order mark", Buffer.from("name: a\n", "utf16le")],
])("refuses a file in %s, and does not misread it", async (_name, content) => {
  await expect(readDocument(await saved(content))).rejects.toThrow("file.yaml is not UTF-8 text");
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

it.each(["3.10", "007", "0x1F", "1e3", "+1", ".inf", "12345678901234567890"])("keeps %s as typed", async (typed) => {
  const path = await saved(`tag: ${typed}\nlist: [${typed}, 2, 0.5]\n${typed}: key`);
  expect(await readDocument(path)).toEqual({ tag: typed, list: [typed, 2, 0.5], [typed]: "key" });
});

it("keeps a variable's words as typed, and reads a switch as a switch", async () => {
  const path = await saved('envs: {A: True, B: ~, C: "x\u00A0y"}\nverify: False');
  expect(await readDocument(path)).toEqual({ envs: { A: "True", B: "~", C: "x\u00A0y" }, verify: false });
});

it.each([
  ["a: 1\nb: {c: 1, c: 2}\n", "line 2, column 11: Map keys must be unique"],
  ["Try this\n```yaml\na: 1\n```\n", "line 2, column 1: this is a Markdown code fence"],
  ["- 1\n".repeat(300_000), "too many values"],
  [`- &a 1\n${"- *a\n".repeat(5001)}`, "more than 5000 aliases"],
])("names what is wrong with file %#", async (content, cause) => {
  await expect(readDocument(await saved(content))).rejects.toThrow(cause);
});

it("reads a map of 100,000 variables", async () => {
  const lines = Array.from({ length: 100_000 }, (_, index) => `  V${index}: x\n`);
  const { envs } = (await readDocument(await saved(`envs:\n${lines.join("")}`))) as { envs: object };
  expect(Object.keys(envs)).toHaveLength(100_000);
});

it("reads a file mode as kubectl does", async () => {
  const path = await saved('defaultMode: 0777\nmode: 420\ntext: "0777"\n');
  expect(await readDocuments(path)).toEqual([{ defaultMode: 511, mode: 420, text: "0777" }]);
});
