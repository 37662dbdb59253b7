// The released version, built from its commit in this repository.
import { execFile, execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect } from "vitest";
import { parseAllDocuments } from "yaml";
import { ValidatingWebhookConfigurations } from "../../src/api/admission.js";
import { Namespaces } from "../../src/api/core.js";
import { CustomResourceDefinitions } from "../../src/api/crd.js";
import { ClusterRoles } from "../../src/api/rbac.js";
import { installCrds } from "../../src/sandbox/crds.js";
import { operatorPorts } from "../../src/sandbox/operator-process.js";
import { Child } from "../../src/sandbox/process.js";
import { packagePath } from "../../src/support/package.js";
import type { TestSandbox } from "../support/index.js";
import { scratchDirectory } from "../support/run.js";

const run = promisify(execFile);
/** It writes format 1. */
const COMMIT = "52d08e7";

/** Returns the path of its program. */
async function buildReleased(): Promise<string> {
  const cwd = scratchDirectory();
  await run("git", ["archive", "--output", join(cwd, "source.tar"), COMMIT], { cwd: packagePath() });
  await run("tar", ["-xf", "source.tar"], { cwd });
  await run("npm", ["ci", "--ignore-scripts", "--prefer-offline", "--no-audit"], { cwd });
  await run(process.execPath, ["scripts/build.mjs"], { cwd });
  return join(cwd, "dist", "slipway.js");
}

/** Installs the released CRD, roles and webhook, and returns a function that runs the released operator with some settings. */
export async function installReleased(box: TestSandbox) {
  const program = await buildReleased();
  const ports = await operatorPorts();
  const config = join(box.directory, "released.json");
  const webhook = { address: `127.0.0.1:${ports.webhooks}`, url: `https://127.0.0.1:${ports.webhooks}` };
  const common = {
    parts: ["queue", "capacity"],
    probeAddress: `127.0.0.1:${ports.probes}`,
    metricsAddress: `127.0.0.1:${ports.metrics}`,
    webhook,
  };
  writeFileSync(config, JSON.stringify({ parts: common.parts }));
  const manifests = [["--crds"], ["--image", "slipway"]].flatMap((flags) => {
    const args = [program, "manifests", "--config", config, ...flags];
    return parseAllDocuments(execFileSync(process.execPath, args, { encoding: "utf8" })).map((one) => one.toJS());
  });
  await box.admin.apply(Namespaces, { metadata: { name: "slipway-system" } });
  for (const role of manifests.filter(({ kind }) => kind === ClusterRoles.kind))
    await box.admin.apply(ClusterRoles, role);
  const configuration = manifests.find(({ kind }) => kind === ValidatingWebhookConfigurations.kind);
  // The sandbox has no Services, so the API server calls the process directly.
  for (const one of configuration.webhooks) one.clientConfig = { url: webhook.url + one.clientConfig.service.path };
  await box.admin.apply(ValidatingWebhookConfigurations, configuration);
  const crd = manifests.find(({ metadata }) => metadata.name === "machinegrants.slipway.dev");
  await box.admin.patch(CustomResourceDefinitions, crd, { spec: { versions: crd.spec.versions } });
  const kubeconfig = await box.writeKubeconfig(
    "released",
    { user: "released", groups: ["system:masters"] },
    { namespace: "slipway-system" },
  );

  return async (capacity, work) => {
    const { ocm } = box.ocm.operatorSettings().capacity;
    writeFileSync(
      config,
      JSON.stringify({ ...common, capacity: { ocm, maxMachines: 20, retryDelay: "10m", ...capacity } }),
    );
    const args = [program, "operator", "--kubeconfig", kubeconfig, "--config", config];
    const child = new Child({
      name: "the released operator",
      command: process.execPath,
      args,
      env: process.env,
      logFile: `${config}.log`,
    });
    try {
      const probe = { metadata: { name: "probe", namespace: "default" }, spec: { resources: {} } };
      const request = {
        method: "POST",
        path: "/apis/workload.codeflare.dev/v1beta1/namespaces/default/appwrappers?dryRun=All",
      };
      await expect
        .poll(() =>
          box.admin.request({
            ...request,
            body: { apiVersion: "workload.codeflare.dev/v1beta1", kind: "AppWrapper", ...probe },
          }),
        )
        .toBeDefined();
      await work();
    } finally {
      await child.stop(30_000);
    }
  };
}

/** What an upgrade does before it starts today's operator. */
export async function uninstallReleased(box: TestSandbox): Promise<void> {
  await installCrds(
    box.admin,
    box.sandbox.crds.filter(({ metadata }) => metadata.name === "machinegrants.slipway.dev"),
  );
  await box.admin.delete(ValidatingWebhookConfigurations, { name: "slipway-queue" });
}
