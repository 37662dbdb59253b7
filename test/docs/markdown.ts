/** A generated page: its title, the notice that it is generated, and its blocks with blank lines between them. */
export function page(title: string, source: string, blocks: ReadonlyArray<string | undefined>): string {
  const notice = `<!-- Generated from ${source}. Change that, and run \`npm run generate\`. -->`;
  return `${[`# ${title}`, notice, ...blocks].filter(Boolean).join("\n\n")}\n`;
}

/** A table, or nothing if it has no rows. */
export function table(headings: readonly string[], rows: ReadonlyArray<readonly string[]>): string | undefined {
  if (rows.length === 0) return undefined;
  const line = (cells: readonly string[]) => `| ${cells.map((cell) => cell.replaceAll("|", "\\|")).join(" | ")} |`;
  return [headings, headings.map(() => "---"), ...rows].map(line).join("\n");
}

export const code = (text: unknown): string => `\`${text}\``;

export const fenced = (language: string, text: string): string => `\`\`\`${language}\n${text}\n\`\`\``;

/** Help text as a sentence, with anything that Markdown would take for a tag or for emphasis escaped. */
export function sentence(text: string): string {
  const escaped = text.replace(/`[^`]*`|[<*]/g, (match) => (match.length > 1 ? match : `\\${match}`));
  const capitalized = escaped.replace(/^[a-z](?=[a-z-]*(?:[ ,;]|$))/, (letter) => letter.toUpperCase());
  return !text || text.endsWith(".") ? capitalized : `${capitalized}.`;
}

/** The anchor that GitHub gives a heading. */
export function anchorOf(heading: string): string {
  return heading
    .toLowerCase()
    .replace(/[^\p{L}\p{N} _-]/gu, "")
    .replaceAll(" ", "-");
}

export const linkTo = (heading: string): string => `[${code(heading)}](#${anchorOf(heading)})`;
