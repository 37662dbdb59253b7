import { expect, it } from "vitest";
import { readDocument } from "../../src/support/documents.js";
import { CHART, valuesFile } from "../support/helm.js";
import { run } from "../support/index.js";

const RULES = `${CHART}/files/alerts.yaml`;
const { rules } = (await readDocument(RULES)).groups[0];

/** For each alert: a series, a value at which all is well, one at which it is not, and the labels it then has. */
const CASES = {
  SlipwayMachinesWithoutOwner: ["slipway_machines_unowned", 0, 2],
  SlipwayMachineReleaseOverdue: ["slipway_machine_releases_overdue", 0, 1],
  SlipwayBootStuck: [
    'slipway_machine_phase_longest_seconds{namespace="ns",phase="Booting"}',
    300,
    700,
    { namespace: "ns" },
  ],
  SlipwayMachineDoesNoWork: [
    'slipway_machine_phase_longest_seconds{namespace="ns",phase="Idle"}',
    60,
    1000,
    { namespace: "ns" },
  ],
  SlipwayStockOut: ['slipway_machine_purchase_failures_total{type="p5"}', 0, "1+1", { type: "p5" }],
  SlipwayBudgetNearlySpent: [
    'slipway_capacity_used{scope="namespace/ns",measure="cost"}',
    79,
    81,
    { scope: "namespace/ns", measure: "cost" },
  ],
  SlipwayWorkloadStuck: ["slipway_queue_oldest_wait_seconds", 60, 4000],
  SlipwayNimKeyInvalid: [
    'slipway_nim_account_condition{namespace="ns",account="a",condition="APIKeyValidation",status="False"}',
    0,
    1,
    { namespace: "ns", account: "a" },
  ],
  SlipwayRayIdleUnknown: ['slipway_ray_idle_unknown{namespace="ns"}', 0, 1, { namespace: "ns" }],
  SlipwayWatchDead: ['slipway_watch_up{resource="pods"}', 1, 0, { resource: "pods" }],
  SlipwayNoLeader: ['leader_election_master_status{name="slipway"}', 1, 0],
  SlipwaySettingsInvalid: ["slipway_settings_valid", 1, 0],
};

it("has alerts that promtool accepts, and that fire only when they should", async () => {
  const tests = rules.map(({ alert: alertname, labels, annotations }) => {
    const [series, well, ill, own = {}] = CASES[alertname];
    const summary = annotations.summary.replace(/\{\{ \$labels\.(\w+) \}\}/g, (_, name) => own[name]);
    return {
      interval: "1m",
      input_series: [
        { series, values: `${well}+0x30 ${typeof ill === "number" ? `${ill}+0` : ill}x30` },
        { series: 'slipway_capacity_limit{scope="namespace/ns",measure="cost"}', values: "100+0x61" },
      ],
      alert_rule_test: [
        { alertname, eval_time: "31m", exp_alerts: [] },
        {
          alertname,
          eval_time: "58m",
          exp_alerts: [{ exp_labels: { ...labels, ...own }, exp_annotations: { ...annotations, summary } }],
        },
      ],
    };
  });
  expect(await run("promtool", ["check", "rules", RULES])).toMatchObject({ code: 0 });
  const { code, stdout, stderr } = await run("promtool", ["test", "rules", valuesFile({ rule_files: [RULES], tests })]);
  expect([code, stdout + stderr]).toEqual([0, expect.stringContaining("SUCCESS")]);
});
