import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { Namespaces } from "../../src/api/core.js";
import { resolveKind } from "../../src/kube/discovery.js";
import { accessObjects, installedCrds } from "../../src/operator/install/access.js";
import { instanceOf } from "../../src/operator/instance.js";
import { parseSettings } from "../../src/operator/settings.js";
import { type ControlPlane, startControlPlane } from "../../src/sandbox/control-plane/control-plane.js";
import { installCrds } from "../../src/sandbox/crds.js";
import { OperatorProcess, operatorPorts } from "../../src/sandbox/operator-process.js";
import { scraperOf } from "../../src/sandbox/scraper.js";
import { scratchDirectory } from "../../test/support/index.js";

export const NAMESPACE = "slipway-system";
/** The API server holds back creates for the first seconds of a CRD. */
export const NEW_CRD_MS = 5000;

/** etcd and the API server. Without a controller manager nothing would take the first taint off a Node, so none is put on. */
export async function freshControlPlane({ large = false } = {}): Promise<ControlPlane> {
  const apiServerFlags = { "disable-admission-plugins": "ServiceAccount,TaintNodesByCondition" };
  const plane = await startControlPlane({ directory: scratchDirectory(), apiServerFlags, large });
  onTestFinished(() => plane.stop());
  return plane;
}

/** The built operator beside etcd and the API server alone, with these parts in one process. Resolves once it works. */
export async function startOperator(plane: ControlPlane, parts: string[], { own = {}, standby = false } = {}) {
  const { admin } = plane;
  const ports = await operatorPorts();
  const settings = await parseSettings({ ...own, parts, webhook: { url: `https://127.0.0.1:${ports.webhooks}` } });
  await admin.apply(Namespaces, { metadata: { name: NAMESPACE } });
  await installCrds(admin, installedCrds(settings));
  for (const object of accessObjects(settings)) await admin.apply(await resolveKind(admin, object), object);

  const stem = join(scratchDirectory(), "operator");
  const replica = new OperatorProcess({
    stem,
    logFile: `${stem}.log`,
    kubeconfig: plane.adminKubeconfig,
    parts,
    ports,
    scrape: await scraperOf(
      admin,
      instanceOf(settings.parts, NAMESPACE, () => settings),
    ),
  });
  await replica.writeSettings({ ...own, namespace: NAMESPACE });
  await replica.start();
  onTestFinished(() => replica.stop());
  if (!standby) await untilWorking(replica);

  /** The sum of the series whose line matches. */
  const metric = async (pattern: RegExp) =>
    (await replica.metrics())
      .split("\n")
      .filter((line) => !line.startsWith("#") && pattern.test(line))
      .reduce((total, line) => total + Number(line.split(" ").at(-1)), 0);
  return { replica, metric, stop: () => replica.stop(), pid: Number(readFileSync(`${stem}.pid`, "utf8")) };
}

export async function untilWorking(replica: OperatorProcess): Promise<void> {
  const states = async () =>
    (await replica.metrics()).match(/^slipway_controller_up.*/gm)?.filter((line) => !line.includes("webhook")) ?? [];
  await expect.poll(states, { interval: 250 }).not.toEqual([]);
  await expect
    .poll(async () => (await states()).every((line) => line.endsWith(" 1")), { interval: 250, timeout: 600_000 })
    .toBe(true);
}
