import { expect, it } from "vitest";
import { generateChartFiles } from "../../src/operator/install/chart.js";
import { packagePath } from "../../src/support/package.js";
import { cliReference } from "./cli.js";
import { kindsReference, OWN_CRDS } from "./kinds.js";
import { commentOf, nameOf, publicExports, sdkReference } from "./sdk.js";

it.each([
  ["cli.md", cliReference],
  ["sdk.md", sdkReference],
  ["kinds.md", kindsReference],
])("docs/reference/%s is what the source gives (if not: npm run generate)", async (name, generate) => {
  await expect(generate()).toMatchFileSnapshot(packagePath("docs", "reference", name));
});

it("the reference has every slipway.dev kind that the chart installs", async () => {
  const crd = /"group":"slipway\.dev","scope":"\w+","names":\{"kind":"(\w+)"/g;
  const installed = [...JSON.stringify(await generateChartFiles()).matchAll(crd)].map(([, kind]) => kind);
  expect(new Set(OWN_CRDS.map(({ spec }) => spec.names.kind))).toEqual(new Set(installed));
});

it("every public export has a doc comment", () => {
  const undocumented = publicExports().filter((declaration) => !commentOf(declaration)?.comment);
  expect(undocumented.map(nameOf)).toEqual([]);
});
