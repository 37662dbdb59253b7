import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, it } from "vitest";
import { packagePath } from "../../src/support/package.js";
import { run, scratchDirectory } from "../support/index.js";

const tool = (name) => packagePath("node_modules", ".bin", name);
let tarball;

async function succeed(command, args, cwd) {
  const result = await run(command, args, { cwd });
  expect(result, `${command} ${args.join(" ")}`).toMatchObject({ code: 0 });
  return result.stdout;
}

async function projectWith(source) {
  const directory = scratchDirectory();
  writeFileSync(join(directory, "package.json"), '{ "type": "module" }');
  await succeed("npm", ["install", "--prefer-offline", source], directory);
  return directory;
}

beforeAll(async () => {
  const directory = scratchDirectory();
  await succeed("npm", ["pack", "--pack-destination", directory], packagePath());
  tarball = join(directory, readdirSync(directory)[0]);
});

it("passes publint and are-the-types-wrong", async () => {
  await succeed(tool("publint"), ["run", tarball, "--strict"]);
  await succeed(tool("attw"), [tarball, "--profile", "esm-only", "--no-definitely-typed"]);
});

it("declares only the types that it means to", async () => {
  const declarations = readFileSync(packagePath("dist", "index.d.ts"), "utf8");
  expect(declarations).not.toMatch(/^import |KubeClient/m);
  const names = [...declarations.matchAll(/^export (?:declare )?(?:interface|type|class|function) (\w+)/gm)].map(
    ([, name]) => name,
  );
  await expect(`${names.sort().join("\n")}\n`).toMatchFileSnapshot("public-names.txt");
});

it.for([
  ["a tarball", () => tarball],
  ["a git URL", () => `git+file://${packagePath()}`],
])("installed from %s, runs the demo and gives a TypeScript program its types", async ([, source]) => {
  const directory = await projectWith(source());
  const program = `
    import { connect, type RayClusterStatus, SlipwayError } from "slipway";
    const slipway = await connect({ server: "https://127.0.0.1:1" });
    // @ts-expect-error: a count is a number
    export const wrong = () => slipway.ray.up({ name: "a", numWorkers: "2" });
    const found: RayClusterStatus[] | boolean = await slipway.ray.list().catch((error) => error instanceof SlipwayError);
    console.log(found);`;
  writeFileSync(join(directory, "main.ts"), program);
  await succeed(tool("tsc"), ["--strict", "--module", "nodenext", "--target", "es2022", "main.ts"], directory);
  expect(await succeed(process.execPath, ["main.js"], directory)).toBe("true\n");

  const bin = (name) => join(directory, "node_modules", ".bin", name);
  expect(await succeed(bin("kubectl-slipway"), ["manifests", "--image", "x"], directory)).toContain("kind: Deployment");
  expect(await succeed(bin("slipway"), ["demo"], directory)).toContain("tasks ran on 2 GPU workers");
});
