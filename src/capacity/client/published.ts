// Reads what the operator has published for tenants.
import {
  CATALOG_NAME,
  type Catalog,
  MACHINE_REPORT_NAME,
  MachineCatalogs,
  type MachineReport,
  MachineReports,
  PAUSE_ANNOTATION,
} from "../../api/machine-catalog.js";
import type { KubeClient } from "../../kube/client.js";
import { waitForObject } from "../../kube/wait.js";
import { SlipwayError, TimeoutError } from "../../support/errors.js";

/** An operator that has just started publishes its catalog a moment later. */
const FIRST_CATALOG_MS = 3000;

export type Report = MachineReport["report"];

export async function readCatalog(client: KubeClient): Promise<Catalog & { paused: string | undefined }> {
  const ref = { name: CATALOG_NAME };
  const wait = { what: "the catalog", timeoutMs: FIRST_CATALOG_MS };
  const { catalog, metadata } =
    (await client.find(MachineCatalogs, ref)) ??
    (await waitForObject(client, MachineCatalogs, ref, (stored) => stored, wait).catch((error: unknown) => {
      if (!(error instanceof TimeoutError)) throw error;
    })) ??
    {};
  if (catalog) return { ...catalog, paused: metadata?.annotations?.[PAUSE_ANNOTATION] };
  throw new SlipwayError("the operator has not published what machines this cluster offers", {
    hint: "`slipway doctor` shows whether it runs, with its capacity part on.",
  });
}

/** A namespace that has no report has used nothing, and has the default rules. */
export async function readPublished(
  client: KubeClient,
  namespace: string,
): Promise<{ catalog: Awaited<ReturnType<typeof readCatalog>>; report: Report }> {
  const [catalog, stored] = await Promise.all([
    readCatalog(client),
    client.find(MachineReports, { name: MACHINE_REPORT_NAME, namespace }),
  ]);
  return { catalog, report: stored?.report ?? plainReport(catalog, namespace) };
}

export function plainReport({ perNamespace: rules }: Catalog, namespace: string): Report {
  const limits = (
    [
      ["machines", rules.maxMachines],
      ["gpus", rules.maxGpus],
    ] as const
  ).flatMap(([measure, limit]) =>
    limit === undefined ? [] : { scope: `namespace/${namespace}`, measure, limit, used: 0 },
  );
  return { rules, limits, usage: [] };
}
