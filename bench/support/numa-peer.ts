// numaresources-operator, the Go operator that the numa part replaces.
import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { Namespaces } from "../../src/api/core.js";
import { KubeletConfigs, MachineConfigPools, MachineConfigs } from "../../src/api/machine-config.js";
import { SecurityContextConstraints } from "../../src/api/openshift.js";
import type { ControlPlane } from "../../src/sandbox/control-plane/control-plane.js";
import { installCrds, looseCrd } from "../../src/sandbox/crds.js";
import { freePort, LOOPBACK } from "../../src/sandbox/ports.js";
import { Child } from "../../src/sandbox/process.js";
import { readDocument } from "../../src/support/documents.js";
import { scratchDirectory } from "../../test/support/index.js";
import { NAMESPACE } from "./operator.js";

/** The path of its binary. Its `config/crd/bases` is that path with `-crds` added. */
export const numaPeer = process.env.SLIPWAY_NUMA_OPERATOR;

const OPENSHIFT_KINDS = [MachineConfigPools, MachineConfigs, KubeletConfigs, SecurityContextConstraints];
export const OPENSHIFT_CRDS = OPENSHIFT_KINDS.map((kind) => looseCrd(kind));

export async function startNumaPeer({ admin, adminKubeconfig }: ControlPlane) {
  const directory = `${numaPeer}-crds`;
  const own = await Promise.all((await readdir(directory)).map((file) => readDocument(join(directory, file))));
  await installCrds(admin, [...own, ...OPENSHIFT_CRDS]);
  await admin.apply(Namespaces, { metadata: { name: NAMESPACE } });
  const child = new Child({
    name: "numaresources-operator",
    command: numaPeer,
    args: [
      "--platform=openshift",
      "--platform-version=v4.18.0",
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
