// The demo of the main job. The user's side uses only the public SDK, and the admin's side only reads.
import { Nodes } from "../../api/core.js";
import { MachineSets, Machines } from "../../api/machine-api.js";
import { type MachineReport, MachineReports } from "../../api/machine-catalog.js";
import { CLAIM_LABEL, MachineClaims } from "../../api/machine-claim.js";
import { MachineGrants } from "../../api/machine-grant.js";
import { Pods } from "../../api/pod.js";
import type { Slipway } from "../../index.js";
import type { KubeClient } from "../../kube/client.js";
import type { Kind } from "../../kube/kind.js";
import { waitForList } from "../../kube/wait.js";
import type { RayAvailability } from "../../sandbox/sandbox.js";
import { formatDuration } from "../../support/duration.js";
import { SlipwayError } from "../../support/errors.js";
import { formatMoney } from "../../support/money.js";
import { packagePath } from "../../support/package.js";
import { describeQuote } from "../quote.js";
import { progressOf } from "./progress.js";
import type { ProgressLog } from "./progress-log.js";

export interface DemoContext {
  readonly user: Slipway;
  readonly admin: KubeClient;
  readonly ray: RayAvailability;
  readonly log: ProgressLog;
  readonly signal: AbortSignal;
}

const CLUSTER = "demo";
const STEP_LIMIT_MS = 5 * 60_000;
const GRANTED = { labelSelector: CLAIM_LABEL };

export async function runMainJob(stage: DemoContext): Promise<void> {
  await startCluster(stage);
  await runJob(stage);
  await returnMachines(stage);
  await showCost(stage);
}

async function startCluster({ user, admin, ray, log, signal }: DemoContext): Promise<void> {
  log.step(`1. A user with rights in namespace ${user.namespace} alone asks for Ray with two GPU workers`);
  const nodes = await admin.list(Nodes);
  const withGpus = nodes.filter(({ status }) => Number(status?.allocatable?.["nvidia.com/gpu"]) > 0);
  log.detail(`Nodes: ${nodes.length}. With a GPU: ${withGpus.length}.`);
  const request = { name: CLUSTER, numWorkers: 2, workerGpus: 1, machineTypes: ["m5.xlarge", "g4dn.xlarge"] };
  const { manifest, quote } = await user.ray.up(request, { signal });
  log.detail(`Created ${manifest.kind}/${manifest.metadata.name}`);
  log.detail(describeQuote(quote));

  log.step("2. The AppWrapper waits while machines are bought for it");
  let dispatched = false;
  const progress = user.ray.progress(CLUSTER, { signal, timeoutMs: STEP_LIMIT_MS, dashboardCheck: ray.available });
  for await (const status of progress) {
    const { stage, message, dashboardUrl } = status;
    if (!dispatched && stage !== "queue" && stage !== "machines") {
      dispatched = true;
      log.step("3. The operator has recorded a MachineGrant, and its Nodes have joined");
      for (const line of await purchases(admin)) log.detail(line);
      log.step("4. The wrapper is dispatched, and kube-scheduler binds its pods");
    }
    if (stage !== "ready") {
      log.waiting(progressOf(status), message);
      continue;
    }
    for (const { metadata, spec } of await admin.list(Pods, { namespace: user.namespace })) {
      log.detail(`Pod/${metadata.name} runs on ${spec.nodeName}`);
    }
    log.step("5. The dashboard has a Route, with no domain asked for and no admin right used");
    log.detail(dashboardUrl ?? "");
  }
}

async function runJob({ user, ray, log, signal }: DemoContext): Promise<void> {
  if (!ray.available) {
    log.step("6. SKIPPED: the job needs Ray, which could not be had");
    return log.detail([ray.reason, ray.hint].join("\n").trim());
  }
  log.step("6. Real Ray runs examples/gpu-tasks, uploaded through that Route with the cluster's token");
  const jobs = await user.ray.jobs(CLUSTER, { signal });
  try {
    const id = await jobs.submit(
      { entrypoint: "python main.py", workingDir: packagePath("examples", "gpu-tasks") },
      { signal },
    );
    for await (const text of jobs.tail(id, { signal })) process.stdout.write(text);
    const { status, message } = await jobs.wait(id, { signal, timeoutMs: STEP_LIMIT_MS });
    if (status !== "SUCCEEDED") throw new SlipwayError(`the job ended as ${status}: ${message}`);
    log.detail(`Job ${id} ${status}`);
  } finally {
    jobs.close();
  }
}

async function returnMachines({ user, admin, log, signal }: DemoContext): Promise<void> {
  log.step("7. The cluster is taken down, and its machines go back");
  await user.ray.down(CLUSTER, { signal, wait: true });
  for (const kind of [MachineSets, Machines, Nodes, MachineGrants] as Kind[]) {
    const options = {
      ...(kind !== MachineGrants && GRANTED),
      what: `the ${kind.plural} to go`,
      timeoutMs: STEP_LIMIT_MS,
    };
    await waitForList(admin, kind, (items) => items.length === 0, options);
  }
  log.detail("No MachineSet, Machine, Node or MachineGrant of it is left.");
}

async function showCost({ user, admin, log, signal }: DemoContext): Promise<void> {
  log.step("8. The cost stays on record, where the user can read it");
  const isFinal = ({ report }: MachineReport): boolean => report.usage.every(({ accruing }) => !accruing);
  const options = { namespace: user.namespace, what: "the cost record", timeoutMs: STEP_LIMIT_MS };
  await waitForList(admin, MachineReports, (reports) => reports.length > 0 && reports.every(isFinal), options);
  for (const { type, machineHours, cost } of await user.machines.cost({ by: "type", signal })) {
    log.detail(`${type}: ${formatDuration(machineHours * 3_600_000)} of machine time, cost ${formatMoney(cost)}`);
  }
}

async function purchases(admin: KubeClient): Promise<string[]> {
  const lists = await Promise.all([
    admin.list(MachineGrants),
    admin.list(MachineClaims),
    admin.list(MachineSets, GRANTED),
    admin.list(Nodes, GRANTED),
  ]);
  return lists.flat().map(({ kind, metadata }) => `${kind}/${metadata.name}`);
}
