// The source is parsed and never type-checked, which would be too slow for a unit test.
import { readFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import ts from "typescript";
import { packagePath } from "../../src/support/package.js";
import { fenced, linkTo, page } from "./markdown.js";

type Declaration = ts.InterfaceDeclaration | ts.TypeAliasDeclaration | ts.ClassDeclaration | ts.FunctionDeclaration;

const files = new Map<string, ts.SourceFile>();

function parse(path: string): ts.SourceFile {
  const file = files.get(path) ?? ts.createSourceFile(path, readFileSync(path, "utf8"), ts.ScriptTarget.Latest, true);
  files.set(path, file);
  return file;
}

function isDeclaration(node: ts.Node): node is Declaration {
  const tests = [ts.isInterfaceDeclaration, ts.isTypeAliasDeclaration, ts.isClassDeclaration, ts.isFunctionDeclaration];
  return tests.some((is) => is(node));
}

/** The names that an import or a re-export lists. */
function specifiersOf(statement: ts.Statement): ReadonlyArray<ts.ImportSpecifier | ts.ExportSpecifier> {
  if (ts.isExportDeclaration(statement) && statement.exportClause && ts.isNamedExports(statement.exportClause)) {
    return statement.exportClause.elements;
  }
  const bindings = ts.isImportDeclaration(statement) && statement.importClause?.namedBindings;
  return bindings && ts.isNamedImports(bindings) ? bindings.elements : [];
}

/** The declaration that a name stands for in a file. Undefined if it comes from a library or from the language. */
function resolve(name: string, file: ts.SourceFile): Declaration | undefined {
  for (const statement of file.statements) {
    if (isDeclaration(statement) && statement.name?.text === name) return statement;
    const specifier = specifiersOf(statement).find((one) => one.name.text === name);
    const from = ((statement as ts.ExportDeclaration).moduleSpecifier as ts.StringLiteral | undefined)?.text;
    const exportsAll = ts.isExportDeclaration(statement) && !statement.exportClause;
    if (!(specifier || exportsAll) || !from?.startsWith(".")) continue;
    const source = parse(join(dirname(file.fileName), from.replace(/\.js$/, ".ts")));
    const found = resolve(specifier?.propertyName?.text ?? name, source);
    if (found) return found;
  }
  return undefined;
}

/** What src/index.ts exports, in the order of the alphabet. */
export function publicExports(): Declaration[] {
  const index = parse(packagePath("src", "index.ts"));
  const names = index.statements.flatMap((statement) => {
    if (specifiersOf(statement).length === 0) throw new Error(`src/index.ts must list names: ${statement.getText()}`);
    return specifiersOf(statement).map(({ name }) => name.text);
  });
  return names.sort().map((name) => {
    const declaration = resolve(name, index);
    if (!declaration) throw new Error(`the export ${name} is no function, class, interface or type`);
    return declaration;
  });
}

export const nameOf = (declaration: Declaration): string => declaration.name?.text ?? "";

export const commentOf = (node: ts.Node): ts.JSDoc | undefined => ts.getJSDocCommentsAndTags(node).findLast(ts.isJSDoc);

/** The types that these declarations mention, at any depth, and that are not among them. */
function supportingTypes(exported: readonly Declaration[]): Declaration[] {
  const found = new Set(exported);
  const visit = (node: ts.Node): void => {
    if (ts.isBlock(node)) return;
    const mention = ts.isTypeReferenceNode(node)
      ? node.typeName
      : ts.isExpressionWithTypeArguments(node) && node.expression;
    const declaration = mention && ts.isIdentifier(mention) && resolve(mention.text, node.getSourceFile());
    if (declaration) found.add(declaration);
    ts.forEachChild(node, visit);
  };
  for (const declaration of found) visit(declaration);
  return [...found].slice(exported.length).sort((a, b) => (nameOf(a) < nameOf(b) ? -1 : 1));
}

/** A declaration as it is written, with its members' comments, and without bodies or private members. */
function signatureOf(node: ts.Node, start = node.getStart()): string {
  const textUntil = (end: number) => node.getSourceFile().text.slice(start, end).trimEnd();
  if (ts.isClassDeclaration(node)) {
    const members = node.members
      .filter((member) => !member.name || !ts.isPrivateIdentifier(member.name))
      .map((member) => `\n  ${signatureOf(member, member.getStart(undefined, true))}`);
    return `${textUntil(node.members.pos)}${members.join("")}${members.length > 0 ? "\n" : ""}}`;
  }
  const { body } = node as ts.FunctionLikeDeclaration;
  return body ? `${textUntil(body.getStart())};` : textUntil(node.getEnd());
}

/** Two parts may each have a type of one name. The heading then names the part too. */
function headingOf(declaration: Declaration, all: readonly Declaration[]): string {
  const name = nameOf(declaration);
  const [part] = relative(packagePath("src"), declaration.getSourceFile().fileName).split("/");
  return all.some((other) => other !== declaration && nameOf(other) === name) ? `${name} (${part})` : name;
}

function describe(declaration: Declaration, heading: string): Array<string | undefined> {
  const { comment, tags = [] } = commentOf(declaration) ?? {};
  return [
    `### ${heading}`,
    ts.getTextOfJSDocComment(comment),
    fenced("ts", signatureOf(declaration).replace(/^(export )?(async )?/, "")),
    ...tags.map((tag) => {
      const text = ts.getTextOfJSDocComment(tag.comment) ?? "";
      if (tag.tagName.text !== "example")
        return tag
          .getText()
          .replace(/\s*\n\s*\*?/g, " ")
          .trim();
      return `For example:\n\n${text.startsWith("```") ? text : fenced("ts", text)}`;
    }),
  ];
}

export function sdkReference(): string {
  const exported = publicExports();
  const section = (title: string, declarations: readonly Declaration[], introduction?: string) => [
    `## ${title}`,
    introduction,
    declarations.map((declaration) => linkTo(headingOf(declaration, declarations))).join(", "),
    ...declarations.flatMap((declaration) => describe(declaration, headingOf(declaration, declarations))),
  ];
  const isType = (node: ts.Node) => ts.isInterfaceDeclaration(node) || ts.isTypeAliasDeclaration(node);
  return page("SDK reference", "src/index.ts and the doc comments of what it exports", [
    `This page lists everything that the package \`slipway\` exports. Start with ${linkTo("connect")}, which returns a ${linkTo("Slipway")} with one client for each part.`,
    ...section("Functions", exported.filter(ts.isFunctionDeclaration)),
    ...section("Errors", exported.filter(ts.isClassDeclaration)),
    ...section("Types", exported.filter(isType)),
    ...section(
      "Supporting types",
      supportingTypes(exported),
      "The exports above mention these types. You cannot import them by name.",
    ),
  ]);
}
