import { expect, it } from "vitest";
import { parseCatalogPage } from "../ngc/catalog.js";
import { ModelDeniedError, NgcUnavailableError } from "../ngc/errors.js";
import { assembleCatalog, parseModelList } from "./catalog-data.js";

const fetched = (name, shortDescription = "") => ({
  entry: { name },
  value: { name, namespace: "nim/t", shortDescription },
});
const denied = (name) => ({ entry: { name }, error: new ModelDeniedError("451") });
const down = (name) => ({ entry: { name }, error: new NgcUnavailableError("503") });

it("names a gap only for a failed model that has no old entry", () => {
  const old = { b: JSON.stringify(fetched("b").value) };
  expect(assembleCatalog([fetched("a"), down("b")], old).gap).toBeUndefined();
  expect(assembleCatalog([fetched("a"), down("c")], old).gap).toBeInstanceOf(NgcUnavailableError);
});

it.each([
  [[denied("a")], "denies this key every one"],
  [[denied("a"), down("b")], "503"],
  [[fetched("a", "x".repeat(2 ** 20))], "a ConfigMap holds 1 MiB"],
])("stores nothing, case %#", (outcomes, message) => expect(() => assembleCatalog(outcomes)).toThrow(message));

it.each([undefined, "", "{}", '"a"', "[1]"])("never takes the model list %j for all models", (models) => {
  expect(() => parseModelList({ name: "list" }, { data: { models } })).toThrow("is not a JSON list");
});

it("reads a model list saved on Windows", () => {
  expect(parseModelList({ name: "list" }, { data: { models: '\uFEFF[\r\n"a "]\r\n' } })).toEqual(["a"]);
});

it("skips catalog entries that are malformed or would leave their URL", () => {
  const entry = (resourceId, attributes = [{ key: "latestTag", value: "1" }]) => ({
    name: "m",
    resourceId,
    attributes,
  });
  const resources = [
    entry("nim/t/m"),
    entry("nim/m"),
    entry("nim/../m"),
    entry("nim/t/m?x"),
    entry("nim/t/untagged", []),
    null,
  ];
  const results = [
    { groupValue: "_scored", resources: [entry("nim/t/scored")] },
    { groupValue: "CONTAINER", resources },
  ];
  expect(parseCatalogPage({ resultPageTotal: 1, results }).entries).toEqual([
    { name: "m", resourceId: "nim/t/m", latestTag: "1" },
  ]);
});
