import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, relative } from "node:path";
import { connect } from "../../index.js";
import { KubeClient } from "../../kube/client.js";
import { launchSandbox, type ReadySandbox } from "../../sandbox/detached/control.js";
import { startSandbox } from "../../sandbox/sandbox.js";
import { packagePath } from "../../support/package.js";
import { shellQuote } from "../../support/shell.js";
import { note, paint } from "../terminal.js";
import { type DemoContext, runMainJob } from "./job.js";
import { ProgressLog } from "./progress-log.js";
import { createSamples } from "./samples.js";

type Sandbox = Pick<ReadySandbox, "userKubeconfig" | "adminKubeconfig" | "ray">;

export async function runDemo({ keep, dir }: { keep?: boolean; dir?: string }, signal: AbortSignal): Promise<void> {
  const log = new ProgressLog();
  const options = { signal, onProgress: (message: string) => log.detail(message) };
  log.step("A sandbox: a real control plane and Slipway's operator, with stand-ins for the cloud and the kubelets");

  if (keep) {
    const sandbox = await launchSandbox({ ...options, directory: dir, console: true });
    const down = `${selfCommand()} sandbox down${dir ? ` --dir ${shellQuote(sandbox.directory)}` : ""}`;
    try {
      await runSteps(sandbox, log, signal, [runMainJob, createSamples]);
      printNextSteps(log, [`export KUBECONFIG=${shellQuote(sandbox.userKubeconfig)}`]);
      note(`\nThe console, as the sandbox's admin: ${sandbox.consoleUrl}`);
    } finally {
      note(`\nThe sandbox is still running. To stop it: ${down}`);
    }
    return;
  }

  // This sandbox lives in our own process, so it ends with us however we end.
  const directory = await mkdtemp(join(tmpdir(), "slipway-demo-"));
  try {
    const sandbox = await startSandbox({ ...options, directory });
    await runSteps({ ...sandbox, adminKubeconfig: sandbox.plane.adminKubeconfig }, log, signal).finally(sandbox.stop);
  } finally {
    await rm(directory, { recursive: true, force: true, maxRetries: 3 });
  }
  printNextSteps(log, [`${selfCommand()} sandbox up    # then set KUBECONFIG as it says`]);
}

async function runSteps(
  { userKubeconfig, adminKubeconfig, ray }: Sandbox,
  log: ProgressLog,
  signal: AbortSignal,
  steps: ReadonlyArray<(stage: DemoContext) => Promise<void>> = [runMainJob],
): Promise<void> {
  const user = await connect({ kubeconfig: userKubeconfig });
  const admin = (await KubeClient.connect({ kubeconfig: adminKubeconfig })).with({ signal });
  try {
    for (const step of steps) await step({ user, admin, ray, log, signal });
  } finally {
    user.close();
    admin.close();
  }
}

function printNextSteps(log: ProgressLog, first: readonly string[]): void {
  const example = shellQuote(fromHere(packagePath("examples", "gpu-tasks")));
  const commands = [
    "ray up demo --workers 2 --gpus 1 --machine-types m5.xlarge,g4dn.xlarge --wait",
    `job submit --cluster demo --working-dir ${example} -- python main.py`,
    "ray down demo",
    "cost --by workload",
  ];
  note(`\n${paint("green", `Done in ${log.seconds} s.`)} To do the same by hand:\n`);
  for (const line of [...first, ...commands.map((command) => `${selfCommand()} ${command}`)]) note(`  ${line}`);
}

/** How the user can run this program again. In a clone it is not on PATH. */
function selfCommand(): string {
  const invoked = process.argv[1] ?? "";
  if (process.env.npm_command === "exec") return "npx slipway";
  return invoked.endsWith(".js") ? `node ${shellQuote(fromHere(invoked))}` : "slipway";
}

function fromHere(path: string): string {
  const nearby = relative(process.cwd(), path);
  return nearby.startsWith("..") ? path : nearby;
}
