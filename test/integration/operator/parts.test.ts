import { readFileSync } from "node:fs";
import { expect, it } from "vitest";
import { Secrets, secretData } from "../../../src/api/core.js";
import { Accounts } from "../../../src/api/nim.js";
import { PARTS } from "../../../src/operator/parts.js";
import { readDocument } from "../../../src/support/documents.js";
import { CHART } from "../../support/helm.js";
import { useSandbox } from "../../support/index.js";
import { GPU, job, wrapper, wrapperUser } from "../../support/wrappers.js";

const box = useSandbox({ parts: [] });

it.for(Object.keys(PARTS))("%s starts with only its own rights", async (part) => {
  await box.deploy({ parts: [part] });
  const entries = () =>
    box.operator
      .log()
      .split(/(?=^.*"msg":"starting")/m)
      .at(-1);
  const states = async () =>
    (await box.operator.metrics()).match(/^slipway_(controller|watch)_up\{(?!controller="webhook).*/gm) ?? [];
  await expect.poll(states).toContainEqual(expect.stringMatching(/^slipway_controller_up.* 1$/));
  await expect.poll(async () => (await states()).filter((line) => line.endsWith(" 0"))).toEqual([]);
  expect(entries()).toContain(`"parts":["${part}"]`);
  expect(await box.operator.stop()).toMatchObject({ code: 0 });
});

it("exports every metric that the alerts and the dashboard use", async (context) => {
  await box.deploy({ parts: ["queue", "capacity", "nim"] });
  const user = await wrapperUser(box, context);
  await box.admin.create(Secrets, { metadata: user.ref("key"), data: secretData({ api_key: "nvapi-sandbox" }) });
  await box.admin.create(Accounts, { metadata: user.ref("nim"), spec: { apiKeySecret: { name: "key" } } });
  await user.submit(wrapper("buys", [job("buys", { requests: { [GPU]: 1 } })], { types: "g4dn.xlarge" }));
  await user.submit(wrapper("waits", [job("waits", { requests: { cpu: 999 } })]));

  const { groups } = await readDocument(`${CHART}/files/alerts.yaml`);
  const { panels } = JSON.parse(readFileSync(`${CHART}/files/dashboard.json`, "utf8"));
  const expressions = [...groups[0].rules, ...panels.flatMap(({ targets }) => targets)].map(({ expr }) => expr);
  const used = [...new Set(expressions.flatMap((expression) => expression.match(/(?<![$\w])[a-z]+(_[a-z]+)+/g)))];
  expect(used.length).toBeGreaterThan(10);
  const missing = async () => {
    const exported = await box.operator.metrics();
    return used.filter((name) => !new RegExp(`^${name}[{ ]`, "m").test(exported));
  };
  await expect.poll(missing).toEqual([]);
});
