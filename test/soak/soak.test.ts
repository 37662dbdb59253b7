// All six parts under random load and faults. docs/soak.md says what is checked, and how to replay a run.
import { cpSync, mkdtempSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, it, onTestFailed, onTestFinished } from "vitest";
import { AppWrappers } from "../../src/api/appwrapper.js";
import { Namespaces, Nodes } from "../../src/api/core.js";
import { MachineSets, Machines } from "../../src/api/machine-api.js";
import { MachineClaims } from "../../src/api/machine-claim.js";
import { MachineGrants } from "../../src/api/machine-grant.js";
import { Pods } from "../../src/api/pod.js";
import { pause } from "../../src/support/async.js";
import { SlipwayError } from "../../src/support/errors.js";
import { useSandbox } from "../support/index.js";
import { installReleased, uninstallReleased } from "../upgrade/released.js";
import { badLines, expectEveryPartToWork, expectNothingLeft, steadyOutputs, suspicions, violations } from "./checks.js";
import { createCluster, MACHINE_LIMIT, retry, SETTINGS, type SoakCluster } from "./cluster.js";
import { startCostCheck } from "./cost.js";
import { ENDINGS, playEnding } from "./endings.js";
import { FAULTS } from "./faults.js";
import { expectNoIdleMachine, Idleness } from "./idleness.js";
import { LOAD } from "./load.js";
import { hasLeader, SoakedOperator } from "./operators.js";
import { choose, drawSteps } from "./plan.js";
import { takeSnapshot } from "./snapshot.js";

const SEED = Number(process.env.SLIPWAY_SOAK_SEED ?? Math.floor(Math.random() * 1e6));
const MINUTES = Number(process.env.SLIPWAY_SOAK_MINUTES ?? 10);
const FAULTS_A_MINUTE = 100;
const ACTIONS_A_MINUTE = 120;
const ENDINGS_A_MINUTE = 20;
const LONG_LEASE = { leaseDuration: "10m", renewDeadline: "9m", retryPeriod: "1s" };
const TENANTS = 3;
/** A shorter soak starts on today's version, since building the released one takes a while. */
const UPGRADES_FROM_MINUTES = 5;
const RELEASED_MS = 20_000;
/** What a process may gain between two rests. The first use of each backend and a few more idle connections fit in it. */
const ALLOWED_GROWTH = { heapMiB: 3, sockets: 8 };

const box = useSandbox({ dedicated: true, parts: [] });
const say = (line: string) => process.stdout.write(`>> [${process.uptime().toFixed()}s] ${line}\n`);
const tally = { faults: 0, actions: 0, endings: [], backends: new Set<string>() };

const weightsOf = (table, except: string[] = []) =>
  Object.fromEntries(
    Object.entries(table).flatMap(([name, [weight]]) => (except.includes(name) ? [] : [[name, weight]])),
  );

const evenly = (table) => Object.fromEntries(Object.keys(table).map((name) => [name, 1]));

async function addTenants(cluster: SoakCluster): Promise<void> {
  while (cluster.tenants.length < TENANTS) cluster.tenants.push(await retry(cluster.addTenant));
}

function playLoad(cluster: SoakCluster, weights, seed: number, ms: number): Promise<unknown>[] {
  return drawSteps(weights, seed, ACTIONS_A_MINUTE, ms).map(async ({ atMs, name, pick }) => {
    await pause(atMs);
    await LOAD[name][1](cluster, choose(pick >> 4, cluster.tenants), pick).then(() => tally.actions++, unlessBug);
  });
}

/** Lets the released version buy machines, and stops it in the middle of its work. */
async function runReleased(cluster: SoakCluster): Promise<void> {
  const released = await installReleased(box);
  const weights = { "wrapper on machines": 4, "Kueue job": 1, "delete a wrapper": 1, "finish running pods": 1 };
  await addTenants(cluster);
  await released({ backend: "machine-api", maxMachines: MACHINE_LIMIT }, () =>
    Promise.all(playLoad(cluster, weights, SEED, RELEASED_MS)),
  );
  const grants = await box.admin.list(MachineGrants);
  expect(grants.length).toBeGreaterThan(0);
  say(`upgrading with ${grants.length} grants of the released version`);
  await uninstallReleased(box);
}

/** Plays the load and the faults for `ms`, and looks for broken promises all the while. */
async function runFaults(cluster: SoakCluster, seed: number, ms: number, except?: string[]): Promise<void> {
  await addTenants(cluster);
  const faults = drawSteps(weightsOf(FAULTS, except), seed, FAULTS_A_MINUTE, ms).map(async ({ atMs, name, pick }) => {
    await pause(atMs);
    await FAULTS[name][1](cluster, pick);
    tally.faults++;
  });
  const load = playLoad(cluster, weightsOf(LOAD), seed + 1, ms);
  const endings = drawSteps(evenly(ENDINGS), seed + 2, ENDINGS_A_MINUTE, ms).map(async ({ atMs, name, pick }) => {
    await pause(atMs);
    if (await playEnding(cluster, name, pick).catch(unlessBug)) tally.endings.push(name);
  });

  await watched(cluster, async () => {
    await Promise.all([...faults, ...load, ...endings]);
    box.ocm.reset();
    // On a busy machine the short Lease would be one more fault, and one that never ends.
    await box.sandbox.operator.writeSettings({ leaderElection: LONG_LEASE });
    await expectNoIdleMachine(cluster);
    await expectNothingLeft(cluster);
  });
}

/** Looks for broken promises for as long as `play` runs. */
async function watched(cluster: SoakCluster, play: () => Promise<void>): Promise<void> {
  const outputs = await steadyOutputs(cluster);
  const [over, idleness] = [new AbortController(), new Idleness()];
  let suspected: string[] = [];
  const check = async () => {
    const snapshot = await takeSnapshot(cluster);
    cluster.snapshot = snapshot;
    for (const { spec } of snapshot.claims.filter(({ spec }) => spec.machines.some(({ readyAt }) => readyAt)))
      tally.backends.add([spec.backend.type, spec.strategy].join(" ").trim());
    const [earlier, able] = [
      suspected,
      Date.now() > cluster.deafUntil && (await hasLeader(cluster.operators, "capacity")),
    ];
    suspected = suspicions(snapshot);
    const confirmed = suspected.filter((one) => earlier.includes(one));
    return [...confirmed, ...idleness.overdue(snapshot, able), ...(await violations(cluster, snapshot, outputs))];
  };
  const watching = async () => {
    while (!over.signal.aborted) {
      expect((await check().catch(unlessBug)) ?? []).toEqual([]);
      await pause(suspected.length > 0 ? 0 : 1000, over.signal);
    }
  };
  await Promise.all([play().finally(() => over.abort()), watching()]);
  expect(await steadyOutputs(cluster)).toEqual(outputs);
}

/** A fault may fail any call. Anything else is a mistake in the soak or the SDK. */
function unlessBug(error: unknown): undefined {
  if (!(error instanceof SlipwayError)) throw error;
}

it(`keeps its promises for ${MINUTES} minutes, with seed ${SEED}`, { timeout: (MINUTES + 15) * 60_000 }, async () => {
  say(`replay with SLIPWAY_SOAK_SEED=${SEED} SLIPWAY_SOAK_MINUTES=${MINUTES} npm run soak`);
  onTestFailed(async () => {
    const kept = mkdtempSync(join(tmpdir(), "slipway-soak-"));
    cpSync(join(box.directory, "logs"), kept, { recursive: true });
    for (const kind of [AppWrappers, MachineGrants, MachineClaims, MachineSets, Machines, Nodes, Pods, Namespaces]) {
      const objects = await box.admin.list(kind).catch(String);
      writeFileSync(join(kept, `${kind.plural}.json`), JSON.stringify(objects, null, 2));
    }
    say(`the logs and objects are in ${kept}`);
  });
  const cluster = await createCluster(box);
  if (MINUTES >= UPGRADES_FROM_MINUTES) await runReleased(cluster);
  await box.deploy({ settings: SETTINGS });
  const { operators } = cluster;
  operators.push(...(await SoakedOperator.takeOver(box)));
  onTestFinished(() => operators.forEach((operator) => void operator.close()));
  const ms = (MINUTES * 60_000) / 2;
  await expect
    .poll(() => steadyOutputs(cluster))
    .toMatchObject({ catalog: expect.any(String), pull: expect.any(String) });

  // From its next start on, a killed leader's successor takes over soon, and an outage costs the leader its Lease.
  const shortLease = { leaseDuration: "4s", renewDeadline: "3500ms", retryPeriod: "500ms" };
  await box.sandbox.operator.writeSettings({ leaderElection: shortLease });
  await runFaults(cluster, SEED * 6, ms);
  say(`${tally.faults} faults with crashes: ${operators.map(({ starts }) => starts - 1).join(", ")} restarts`);

  // A leak shows only in a process that lives, so from here on none is killed, and its Lease outlasts any outage.
  await box.sandbox.operator.writeSettings({ capacity: { backend: "machine-api", strategy: "duplicate" } });
  await Promise.all(operators.map(({ process }) => process.stop()));
  const finishCostCheck = await startCostCheck(cluster);
  await expectEveryPartToWork(cluster);
  const usage = (operator) => operator.heap().then((heapMiB) => ({ heapMiB, sockets: operator.sockets() }));
  const starts = operators.map((operator) => operator.starts);
  const before = await Promise.all(operators.map(usage));

  await runFaults(cluster, SEED * 6 + 3, ms, [
    "SIGKILL of the operator",
    "CRD of the cost record removed and restored",
  ]);
  say(await finishCostCheck());
  await expectEveryPartToWork(cluster);
  expect(operators.map((operator) => operator.starts)).toEqual(starts);
  for (const [index, operator] of operators.entries()) {
    const { heapMiB, sockets } = before[index];
    // Idle connections close after 45 s.
    await expect.poll(() => operator.sockets(), { timeout: 60_000 }).toBeLessThan(sockets + ALLOWED_GROWTH.sockets);
    const after = await usage(operator);
    say(
      `${operator.name}: heap ${heapMiB.toFixed(1)} to ${after.heapMiB.toFixed(1)} MiB, sockets ${sockets} to ${after.sockets}`,
    );
    expect.soft(after.heapMiB).toBeLessThan(heapMiB + ALLOWED_GROWTH.heapMiB);
  }

  say(`${tally.faults} faults, ${tally.actions} actions that got through`);
  say(
    `${tally.endings.length} endings, of ${new Set(tally.endings).size} kinds in ${Object.keys(ENDINGS).length}, met running work`,
  );
  say(`machines joined from: ${[...tally.backends].sort().join(", ")}`);
  say(
    `${cluster.kept.length} machines of the reused set were left to the admin, because other tenants got there first`,
  );
  expect(tally.backends.size).toBeGreaterThan(1);
  expect(tally.endings.length).toBeGreaterThan(0);
  expect((await badLines(cluster)).slice(0, 5)).toEqual([]);
});
