import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, it } from "vitest";
import { packagePath } from "../../src/support/package.js";
import { anchorOf } from "./markdown.js";

const isMarkdown = (path: string) => path.endsWith(".md");
const DOCS = readdirSync(packagePath("docs"), { recursive: true, encoding: "utf8" }).filter(isMarkdown);
const PAGES = [...readdirSync(packagePath()).filter(isMarkdown), ...DOCS.map((name) => join("docs", name))];

const proseOf = (page: string) => readFileSync(packagePath(page), "utf8").replace(/^ *```.*?^ *```/gms, "");

/** A page's relative links, each with the path of its file from the package's root. */
function linksOf(page: string): Array<{ link: string; path: string; anchor?: string }> {
  const links = proseOf(page)
    .replace(/`[^`]*`/g, "")
    .matchAll(/\]\((?![a-z]+:)([^)\s]+)\)/g);
  return [...links].map(([, link]) => {
    const [file, anchor] = link.split("#");
    return { link, path: file ? join(dirname(page), file) : page, anchor };
  });
}

function anchorsOf(page: string): string[] {
  return [...proseOf(page).matchAll(/^#+ (.*)/gm)].map(([, heading]) => anchorOf(heading));
}

it.each(PAGES)("every relative link and anchor in %s resolves", (page) => {
  const broken = linksOf(page).filter(
    ({ path, anchor }) => !existsSync(packagePath(path)) || (anchor && !anchorsOf(path).includes(anchor)),
  );
  expect(broken.map(({ link }) => link)).toEqual([]);
});

it("the index lists every page", () => {
  const listed = linksOf("docs/README.md").map(({ path }) => path);
  expect(DOCS.filter((name) => name !== "README.md" && !listed.includes(join("docs", name)))).toEqual([]);
});
