import { readdirSync, readFileSync } from "node:fs";

/** The licence of every library that ended up in the bundle, from esbuild's metafile. */
export function bundledLicenses({ inputs }) {
  const directories = Object.keys(inputs).flatMap((path) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []);
  const notices = [...new Set(directories)].sort().map((directory) => {
    const { name, version, license } = JSON.parse(readFileSync(`${directory}/package.json`, "utf8"));
    const files = readdirSync(directory).filter((file) => /^(licen[cs]e|notice)/i.test(file));
    return [
      `${name} ${version} (${license})`,
      ...files.map((file) => readFileSync(`${directory}/${file}`, "utf8")),
    ].join("\n\n");
  });
  return notices.join(`\n${"-".repeat(80)}\n`);
}
