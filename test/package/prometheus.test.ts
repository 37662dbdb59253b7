// A real Prometheus scrapes the operator and a stand-in for NVIDIA's DCGM exporter.
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { afterAll, beforeAll, expect, it } from "vitest";
import { Jobs } from "../../src/api/workloads.js";
import { machinesClient } from "../../src/capacity/client.js";
import { freePort } from "../../src/sandbox/ports.js";
import { Child } from "../../src/sandbox/process.js";
import { parseDocuments } from "../../src/support/documents.js";
import { tenantWithStock } from "../integration/capacity/tenants.js";
import { CHART, valuesFile } from "../support/helm.js";
import { scratchDirectory, useSandbox } from "../support/index.js";
import { job, wrapper } from "../support/wrappers.js";

const box = useSandbox({ parts: [], dedicated: true });
/** The exporter's lines. */
const samples: string[] = [];
const exporter = createServer((_, response) => response.setHeader("content-type", "text/plain").end(samples.join("")));
let prometheus: Child;
let url: string;

/** The shipped rules, with a second for each of their minutes. */
function quickRules() {
  const text = readFileSync(`${CHART}/files/alerts.yaml`, "utf8")
    .replace(/(for: |\[)(\d+)m/g, (_, before, minutes) => `${before}${minutes}s`)
    .replace(/> (\d+00)\b/g, (_, seconds) => `> ${seconds / 60}`);
  return valuesFile(parseDocuments(text, "alerts")[0]);
}

beforeAll(async () => {
  await new Promise((resolve) => exporter.listen(0, "127.0.0.1", resolve));
  const port = await freePort();
  url = `http://127.0.0.1:${port}`;
  const gpuMetrics = { url, interval: "1s", idleAfter: "3s", action: "pause" };
  const capacity = { gpuMetrics, retries: 100, retryDelay: "1s" };
  await box.deploy({ parts: ["queue", "capacity"], settings: { metricsSecure: false, capacity } });
  const target = (name, at, more) => ({ job_name: name, static_configs: [{ targets: [`127.0.0.1:${at}`], ...more }] });
  const config = valuesFile({
    global: { scrape_interval: "500ms", evaluation_interval: "500ms" },
    rule_files: [quickRules()],
    scrape_configs: [
      target("slipway", box.operator.launch.ports.metrics),
      // As under a ServiceMonitor, the exporter's own pod takes the plain labels.
      target("dcgm", exporter.address().port, { labels: { namespace: "gpu-operator", pod: "dcgm-exporter-0" } }),
    ],
  });
  const directory = scratchDirectory();
  const args = [
    `--config.file=${config}`,
    `--web.listen-address=127.0.0.1:${port}`,
    `--storage.tsdb.path=${directory}`,
  ];
  prometheus = new Child({
    name: "prometheus",
    command: "prometheus",
    args,
    env: process.env,
    logFile: `${directory}.log`,
  });
});

afterAll(async () => {
  await prometheus?.kill();
  exporter.close().closeAllConnections();
});

async function firing() {
  const { data } = await (await fetch(`${url}/api/v1/alerts`)).json();
  return data.alerts.flatMap(({ state, labels }) => (state === "firing" ? labels : []));
}
const fires = (labels) => expect.poll(firing, { timeout: 120_000 }).toContainEqual(expect.objectContaining(labels));

it.concurrent("suspends work whose GPUs do nothing, and leaves alone what computes or is not measured", async (context) => {
  const cases = [
    { DCGM_FI_PROF_GR_ENGINE_ACTIVE: 0.001, DCGM_FI_DEV_GPU_UTIL: 50 },
    { DCGM_FI_DEV_GPU_UTIL: 0 },
    { DCGM_FI_PROF_GR_ENGINE_ACTIVE: 0.4, DCGM_FI_DEV_GPU_UTIL: 0 },
    {},
  ];
  const tenants = [];
  // The ones that must run on start first, so that they have had their time when the others are suspended.
  for (const series of cases.toReversed()) {
    const tenant = await tenantWithStock(box, context);
    await tenant.start([job("work", tenant.gpuPods())]);
    const [{ metadata }] = await tenant.running();
    const labels = `{gpu="0",namespace="${metadata.namespace}",pod="${metadata.name}"}`;
    samples.push(...Object.entries(series).map(([name, value]) => `${name}${labels} ${value}\n`));
    tenants.unshift(tenant);
  }
  for (const { user, stock, events } of tenants.slice(0, 2)) {
    await context.expect.poll(stock.machines).toEqual([]);
    expect((await box.admin.get(Jobs, user.ref("work"))).spec.suspend).toBe(true);
    expect(await events()).toContainEqual(expect.stringContaining("GpusIdle: Its GPUs have done no work for 3s."));
  }
  const idleHours = async ({ user: { namespace } }) =>
    (await machinesClient(box.admin).cost({ namespace }))[0].idleGpuHours;
  expect((await Promise.all(tenants.map(idleHours))).map((hours) => hours > 0)).toEqual([true, true, false, false]);
  for (const { running } of tenants.slice(2)) expect(await running()).toHaveLength(1);
});

it.concurrent("alerts on a stuck boot", async (context) => {
  const { user, stock, gpuPods } = await tenantWithStock(box, context);
  box.cloud.set(stock.type, { bootMs: Number.POSITIVE_INFINITY });
  await user.submit(wrapper("w", [job("w", gpuPods())], { types: "auto" }));
  await fires({ alertname: "SlipwayBootStuck", namespace: user.namespace });
});

it.concurrent("alerts on a stock-out that lasts", async (context) => {
  const { user, stock, gpuPods } = await tenantWithStock(box, context);
  stock.setSoldOut(true);
  await user.submit(wrapper("w", [job("w", gpuPods())], { types: "auto" }));
  await fires({ alertname: "SlipwayStockOut", type: stock.type });
});

it.concurrent("alerts on a drained Node whose pods are Pending", async (context) => {
  const { user, start, gpuPods, nodesOf } = await tenantWithStock(box, context);
  const [{ metadata }] = await nodesOf(await start([job("work", gpuPods())]));
  expect(await box.kubectl(["drain", metadata.name, "--ignore-daemonsets"])).toMatchObject({ code: 0 });
  await fires({ alertname: "SlipwayMachineDoesNoWork", namespace: user.namespace });
});
