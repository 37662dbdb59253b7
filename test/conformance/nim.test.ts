import { readFileSync } from "node:fs";
import { expect, it } from "vitest";
import { ConfigMaps } from "../../src/api/core.js";
import { ServingRuntimes } from "../../src/api/kserve.js";
import { Templates } from "../../src/api/template.js";
import { connect } from "../../src/index.js";
import { NIM, nimTenant } from "../integration/nim/fixtures.js";
import { samplePath } from "../support/index.js";
import { useSandbox } from "../support/sandbox.js";

const sandbox = useSandbox(NIM);
const recorded = (name) => ({ status: 200, body: readFileSync(samplePath("nim", `${name}.json`), "utf8") });

it("reads NGC's recorded replies, and deploys what KServe's schemas accept", async (context) => {
  sandbox.ngc.overrides.add(({ name, key, model }, url) => {
    if (name === "catalog") return recorded(`ngc_catalog_response_page_${JSON.parse(url.searchParams.get("q")).page}`);
    if (!key) return undefined;
    if (name === "key check") return recorded("get_caller_info_response");
    return model.startsWith("nemotron") ? { status: 451 } : recorded(`ngc_model_${model.replace(".", "_")}_response`);
  });
  const t = await nimTenant(sandbox, context);
  await t.setUp();

  const { data } = await sandbox.admin.get(ConfigMaps, t.ref("nim-cm"));
  const fields = ["name", "displayName", "shortDescription", "namespace", "tags", "latestTag", "updatedDate"];
  expect(Object.entries(data).map(([name, entry]) => [name, Object.keys(JSON.parse(entry))])).toEqual([
    ["llama-3.1-8b-instruct", fields],
    ["phi-3-mini-4k-instruct", fields],
  ]);

  const [runtime] = (await sandbox.admin.get(Templates, t.ref("nim-template"))).objects;
  await sandbox.admin.create(
    ServingRuntimes,
    { ...runtime, metadata: { ...runtime.metadata, namespace: t.namespace } },
    { dryRun: true },
  );
  const { nim } = await connect(t);
  const { name, image } = await nim.deploy({
    model: "llama-3.1-8b-instruct",
    env: { A: "b" },
    nodeSelector: { a: "b" },
    subPath: "x",
  });
  expect([name, image]).toEqual(["llama-3-1-8b-instruct", "nvcr.io/nim/meta/llama-3.1-8b-instruct:1.2.2"]);
  expect((await nim.waitUntilReady(name)).url).toContain(name);
});
