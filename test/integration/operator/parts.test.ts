import { readFileSync } from "node:fs";
import { expect, it } from "vitest";
import { AppWrappers } from "../../../src/api/appwrapper.js";
import { Secrets, secretData, secretValue } from "../../../src/api/core.js";
import { KfDefs } from "../../../src/api/kfdef.js";
import { Accounts } from "../../../src/api/nim.js";
import { NumaResourcesOperators } from "../../../src/api/numa.js";
import { RayClusters } from "../../../src/api/ray.js";
import { resolveKind } from "../../../src/kube/discovery.js";
import { installManifests } from "../../../src/operator/install/manifests.js";
import { PARTS } from "../../../src/operator/parts.js";
import { call } from "../../../src/sandbox/http.js";
import { readDocument } from "../../../src/support/documents.js";
import { CHART, valuesFile } from "../../support/helm.js";
import { useSandbox } from "../../support/index.js";
import { runPredecessor } from "../../support/predecessors.js";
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
    (await box.operator.metrics()).match(
      /^slipway_(controller|watch)_up\{(?!controller="(webhook|predecessors)).*/gm,
    ) ?? [];
  await expect.poll(states).toContainEqual(expect.stringMatching(/^slipway_controller_up.* 1$/));
  await expect.poll(async () => (await states()).filter((line) => line.endsWith(" 0"))).toEqual([]);
  expect(entries()).toContain(`"parts":["${part}"]`);
  expect(await box.operator.stop()).toMatchObject({ code: 0 });
});

it("exports every metric that the alerts and the dashboard use", async (context) => {
  await box.deploy({ parts: ["queue", "capacity", "nim", "ray"] });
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
    return used.filter((name) => !new RegExp(`^(# TYPE )?${name}[{ ]`, "m").test(exported));
  };
  await expect.poll(missing).toEqual([]);
});

it("serves metrics to what the ServiceMonitor names, and to nobody else", async ({ onTestFinished }) => {
  await box.deploy({ parts: ["numa"] });
  const namespace = "slipway-system";
  const objects = await installManifests({ image: "none", values: valuesFile({ monitoring: { enabled: true } }) });
  const isReader = ({ kind, metadata }) => metadata.name === "slipway-metrics-reader" && kind !== "ClusterRole";
  for (const object of objects.filter(isReader)) {
    const kind = await resolveKind(box.admin, object);
    await box.admin.create(kind, object);
    onTestFinished(async () => void (await box.admin.delete(kind, object)));
  }
  const [{ scheme, authorization, tlsConfig }] = objects.find(({ kind }) => kind === "ServiceMonitor").spec.endpoints;
  const read = async ({ name, key }) => secretValue(await box.admin.get(Secrets, { name, namespace }), key);
  const url = `${scheme}://127.0.0.1:${box.operator.launch.ports.metrics}/metrics`;
  const scrape = async (token) =>
    call(url, { ca: await read(tlsConfig.ca.secret), headers: token && { authorization: `Bearer ${token}` } });
  // The sandbox runs no token controller, which would put this account's token in the Secret.
  const { metadata } = await box.admin.get(Secrets, { name: authorization.credentials.name, namespace });
  const serviceAccount = { name: metadata.annotations["kubernetes.io/service-account.name"], namespace };
  const tokenIn = async (kubeconfig) => (await readDocument(kubeconfig)).users[0].user.token;
  const allowed = await tokenIn(await box.writeKubeconfig("prometheus", { serviceAccount }));
  await expect
    .poll(() => scrape(allowed))
    .toEqual({ status: 200, body: expect.stringContaining("slipway_settings_valid 1") });

  const token = await tokenIn(box.operator.launch.kubeconfig);
  expect(await Promise.all([undefined, "made-up", token].map(scrape))).toEqual([
    { status: 401, body: "Unauthorized\n" },
    { status: 401, body: "Unauthorized\n" },
    { status: 403, body: "Forbidden\n" },
  ]);
});

it("has each part stand back for its predecessor in any namespace, but not for a look-alike", async (context) => {
  await box.deploy({ parts: ["queue", "ray", "nim", "numa", "mesh"] });
  const { namespace } = await box.tenant(context);
  const cases = [
    ["mcad-controller", "queue", AppWrappers],
    ["codeflare-operator-manager", "ray-access", RayClusters, "finalizers"],
    ["odh-model-controller", "nim-account", Accounts],
    ["numaresources-controller-manager", "numa-pools", NumaResourcesOperators],
    ["opendatahub-operator", "kfdef", KfDefs],
  ] as const;
  const awake = async () => {
    const metrics = await Promise.all([...box.sandbox.operator.processes.values()].map((one) => one.metrics()));
    return cases.filter(([, name]) => metrics.join().includes(`slipway_controller_up{controller="${name}"} 1`)).length;
  };
  const upstream = async () =>
    JSON.parse((await box.cli(["doctor", "-o", "json"])).stdout).filter(({ check }) => check === "upstream");
  const running = await Promise.all(cases.map(([name]) => runPredecessor(box.admin, context, { name, namespace })));
  expect(await upstream()).toMatchObject([{ status: "ok" }]);
  await expect.poll(awake).toBe(5);

  await Promise.all(cases.map(([, , kind, subresource], index) => running[index].empower(kind, subresource)));
  await expect.poll(awake).toBe(0);
  expect(await upstream()).toMatchObject(
    cases
      .map(([name]) => `${namespace}/${name} still runs`)
      .sort()
      .map((text) => ({ status: "failure", message: expect.stringContaining(text) })),
  );
  await Promise.all(running.map(({ stop }) => stop()));
  await expect.poll(awake).toBe(5);
});
