import { Command } from "commander";
import { packageVersion } from "../support/package.js";
import { addCompletionCommands } from "./completion.js";
import { addConsoleCommand } from "./console.js";
import { addCostCommands } from "./cost.js";
import { addDemoCommand } from "./demo.js";
import { addDoctorCommand } from "./doctor.js";
import { addExplainCommand } from "./explain.js";
import { addJobCommands } from "./job.js";
import { addMachinesCommands } from "./machines.js";
import { addMeshCommands } from "./mesh.js";
import { addNimCommands } from "./nim.js";
import { addNumaCommands } from "./numa.js";
import { addOperatorCommands } from "./operator.js";
import { addQueueCommands } from "./queue.js";
import { addRayCommands } from "./ray.js";
import { addRayJobCommands } from "./rayjob.js";
import { addRunCommands } from "./run.js";
import { addSandboxCommands } from "./sandbox.js";

/** Command files declare arguments and print. They load the code that does the work with `import()`, when it runs. */
export function createProgram(): Command {
  const program = new Command("slipway")
    .description("Take an AI workload on Kubernetes or OpenShift from request to running, and back.")
    .version(packageVersion())
    .option("--kubeconfig <file>", "kubeconfig to use (default: $KUBECONFIG, then ~/.kube/config)")
    .option("--context <name>", "kubeconfig context to use")
    .option("-n, --namespace <name>", "namespace (default: the context's)")
    .configureHelp({ showGlobalOptions: true })
    .exitOverride();

  addRayCommands(program);
  addJobCommands(program);
  addRayJobCommands(program);
  addRunCommands(program);
  addNimCommands(program);
  addQueueCommands(program);
  addMachinesCommands(program);
  addCostCommands(program);
  addNumaCommands(program);
  addMeshCommands(program);
  addExplainCommand(program);
  addDoctorCommand(program);
  addConsoleCommand(program);
  addOperatorCommands(program);
  addSandboxCommands(program);
  addDemoCommand(program);
  addCompletionCommands(program);
  return program;
}
