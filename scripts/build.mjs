// Bundles the CLI, the SDK and the console's page into dist/. With --package, also writes the SDK's types and the libraries' licences.
import { rmSync, writeFileSync } from "node:fs";
import { build } from "esbuild";
import { bundledLicenses } from "./licenses.mjs";

// Code that libraries import for functions we never call. It would be parsed at every start and held in memory.
const UNUSED = [
  // Every generated API class: 400 ms and 60 MB.
  [
    /client-node[\\/]dist[\\/]gen[\\/]index\.js$/,
    "export const createConfiguration = undefined, ServerConfiguration = undefined;",
  ],
  // Imported for Headers, with 300 KB of URL tables.
  [/node-fetch[\\/]lib[\\/]index\.m?js$/, "export const Headers = undefined; export default undefined;"],
  // Messages in 40 languages.
  [/zod[\\/]v4[\\/]locales[\\/]index\.js$/, 'export { default as en } from "./en.js";'],
];

const withoutUnusedCode = {
  name: "without-unused-code",
  setup(bundler) {
    for (const [filter, contents] of UNUSED) bundler.onLoad({ filter }, () => ({ contents }));
  },
};

// Importing one of Node's modules runs the getter of each of its exports, which loads much that is never used.
const lazyBuiltins = {
  name: "lazy-builtins",
  setup(bundler) {
    bundler.onResolve({ filter: /^node:/ }, ({ path }) => ({ path, namespace: "builtin" }));
    bundler.onLoad({ filter: /./, namespace: "builtin" }, ({ path }) => ({
      contents: `module.exports = process.getBuiltinModule("${path}");`,
    }));
  },
};

const forPackage = process.argv.includes("--package");
rmSync(forPackage ? "dist" : "dist/chunks", { recursive: true, force: true });

const { metafile } = await build({
  metafile: true,
  entryPoints: { slipway: "src/cli/main.ts", index: "src/index.ts" },
  outdir: "dist",
  chunkNames: "chunks/[name]-[hash]",
  bundle: true,
  splitting: true,
  format: "esm",
  platform: "node",
  target: "node20.19",
  // V8 keeps source text in memory. Names stay, so that stack traces read.
  minifyWhitespace: true,
  minifySyntax: true,
  lineLimit: 200,
  // Bundled CommonJS libraries still call require() for Node's own modules.
  banner: {
    js: 'import{createRequire as __createRequire}from"node:module";const require=__createRequire(import.meta.url);',
  },
  plugins: [withoutUnusedCode, lazyBuiltins],
  logLevel: "warning",
});

const page = await build({
  metafile: true,
  entryPoints: ["src/console/web/main.tsx"],
  outdir: "dist/console",
  bundle: true,
  format: "esm",
  minify: true,
  logLevel: "warning",
});

if (forPackage) {
  const { generateDtsBundle } = await import("dts-bundle-generator");
  const entry = { filePath: "src/index.ts", output: { exportReferencedTypes: false, noBanner: true } };
  writeFileSync("dist/index.d.ts", generateDtsBundle([entry], { preferredConfigPath: "tsconfig.types.json" })[0]);
  writeFileSync(
    "dist/THIRD-PARTY-LICENSES.txt",
    bundledLicenses({ inputs: { ...metafile.inputs, ...page.metafile.inputs } }),
  );
}
