// Bundles the CLI and the SDK into dist/. With --package, also writes the SDK's types and the libraries' licences.
import { rmSync, writeFileSync } from "node:fs";
import { build } from "esbuild";
import { bundledLicenses } from "./licenses.mjs";

// The kubeconfig loader imports every generated API class for methods we never call. They cost 400 ms and 60 MB.
const withoutGeneratedApis = {
  name: "without-generated-apis",
  setup(bundler) {
    bundler.onLoad({ filter: /client-node[\\/]dist[\\/]gen[\\/]index\.js$/ }, () => ({
      contents: "export const createConfiguration = undefined, ServerConfiguration = undefined;",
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
  plugins: [withoutGeneratedApis],
  logLevel: "warning",
});

if (forPackage) {
  const { generateDtsBundle } = await import("dts-bundle-generator");
  const entry = { filePath: "src/index.ts", output: { exportReferencedTypes: false, noBanner: true } };
  writeFileSync("dist/index.d.ts", generateDtsBundle([entry], { preferredConfigPath: "tsconfig.types.json" })[0]);
  writeFileSync("dist/THIRD-PARTY-LICENSES.txt", bundledLicenses(metafile));
}
