import { readdirSync, readFileSync } from "node:fs";
import { expect, it } from "vitest";
import { readDocument } from "../../support/documents.js";
import { packagePath, packageVersion } from "../../support/package.js";
import { generateChartFiles } from "./chart.js";
import { loadValues } from "./values.js";

const inChart = (path) => packagePath("charts", "slipway", path);

it("has the CRDs, RBAC and schema that the source gives (if not: npm run generate)", async () => {
  const files = await generateChartFiles();
  for (const [path, content] of Object.entries(files)) {
    await expect(`${JSON.stringify(content, undefined, 2)}\n`).toMatchFileSnapshot(inChart(path));
  }
  expect(readdirSync(inChart("generated")).filter((name) => !files[`generated/${name}`])).toEqual([]);
});

it("has the same defaults as slipway manifests", async () => {
  expect(await readDocument(inChart("values.yaml"))).toEqual(await loadValues(undefined));
});

it("has the package's version", () => {
  expect(readFileSync(inChart("Chart.yaml"), "utf8")).toContain(`appVersion: ${packageVersion()}\n`);
});
