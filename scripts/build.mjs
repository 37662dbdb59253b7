// Bundles the CLI and the SDK into dist/. With --types, also writes the SDK's declarations.
import { execFileSync } from "node:child_process";
import { rmSync } from "node:fs";
import { createRequire } from "node:module";
import { build } from "esbuild";

// The kubeconfig loader imports every generated API class for methods we never call. They cost 400 ms and 60 MB.
const withoutGeneratedApis = {
  name: "without-generated-apis",
  setup(bundler) {
    bundler.onLoad({ filter: /client-node[\\/]dist[\\/]gen[\\/]index\.js$/ }, () => ({
      contents: "export const createConfiguration = undefined, ServerConfiguration = undefined;",
    }));
  },
};

const withTypes = process.argv.includes("--types");
rmSync(withTypes ? "dist" : "dist/chunks", { recursive: true, force: true });

await build({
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

if (withTypes) {
  const tsc = createRequire(import.meta.url).resolve("typescript/bin/tsc");
  execFileSync(process.execPath, [tsc, "-p", "tsconfig.types.json"], { stdio: "inherit" });
}
