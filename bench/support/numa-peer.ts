// numaresources-operator, the Go operator that the numa part replaces.
import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { Namespaces } from "../../src/api/core.js";
import { KubeletConfigs, MachineConfigPools, MachineConfigs } from "../../src/api/machine-config.js";
import type { ControlPlane } from "../../src/sandbox/control-plane/control-plane.js";
import { installCrds, looseCrd } from "../../src/sandbox/crds.js";
import { freePort, LOOPBACK } from "../../src/sandbox/ports.js";
import { Child } from "../../src/sandbox/process.js";
import { readDocument } from "../../src/support/documents.js";
import { scratchDirectory } from "../../test/support/index.js";
import { NAMESPACE } from "./operator.js";

/** The path of its binary. Its `config/crd/bases` is that path with `-crds` added. */
export const numaPeer = process.env.SLIPWAY_NUMA_OPERATOR;

/** It watches these on any platform. */
export const MACHINE_CONFIG_CRDS = [MachineConfigPools, MachineConfigs, KubeletConfigs].map((kind) => looseCrd(kind));

export async function startNumaPeer({ admin, adminKubeconfig }: ControlPlane) {
  const directory = `${numaPeer}-crds`;
  const own = await Promise.all((await readdir(directory)).map((file) => readDocument(join(directory, file))));
  await installCrds(admin, [...own, ...MACHINE_CONFIG_CRDS]);
  await admin.apply(Namespaces, { metadata: { name: NAMESPACE } });
  const child = new Child({
    name: "numaresources-operator",
    command: numaPeer,
    args: [
      "--platform=kubernetes",
      "--platform-version=v1.34.3",
      "--image-exporter=exporter",
      `--health-probe-bind-address=${LOOPBACK}:${await freePort()}`,
    ],
    env: { KUBECONFIG: adminKubeconfig, NAMESPACE },
    logFile: join(scratchDirectory(), "log"),
  });
  onTestFinished(async () => void (await child.kill()));
  await expect.poll(() => child.log()).toMatch(/Starting workers.*numaresourcesoperator/);
  return { pid: child.pid, stop: () => child.kill() };
}
