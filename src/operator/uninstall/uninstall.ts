import { ClusterRoleBindings } from "../../api/rbac.js";
import type { KubeClient } from "../../kube/client.js";
import { keyOf } from "../../kube/objects.js";
import { SlipwayError } from "../../support/errors.js";
import { PARTS } from "../parts.js";
import { parseSettings } from "../settings.js";
import { type Finalized, findFinalized, releaseFinalizers } from "./finalizers.js";
import { heldMachines, refuseIfHeld, returnMachines } from "./machines.js";
import { findInstalled, type Installed } from "./objects.js";

export interface UninstallOptions {
  /** The operator's namespace. */
  readonly namespace: string;
  /** Comma-separated part names. Default: all of Slipway. */
  readonly parts?: string | undefined;
  readonly returnMachines?: boolean | undefined;
  /** How long to wait for the machines to go. */
  readonly timeoutMs: number;
  readonly dryRun?: boolean | undefined;
  /** Called with a line for each change, once it is made. */
  readonly onChange: (line: string) => void;
}

/** Removes the operator or some of its parts. Workloads keep running, and a run that is cut short can be repeated. */
export async function uninstall(client: KubeClient, options: UninstallOptions): Promise<void> {
  const { namespace, dryRun, onChange } = options;
  const { parts } = (await parseSettings({ parts: options.parts ?? Object.keys(PARTS) }, "--parts")).core;
  await requireInstalledIn(client, namespace);
  const hasMachines = parts.includes("capacity");
  if (hasMachines && options.returnMachines) await giveBack(client, options);
  else if (hasMachines) {
    const command = `slipway uninstall -n ${namespace}${options.parts ? ` --parts ${parts.join()}` : ""}`;
    await refuseIfHeld(client, `Wait for that work to end, or evict it with: ${command} --return-machines`);
  }

  const remove = async ({ kind, object }: Installed): Promise<void> => {
    if (!dryRun) await client.delete(kind, object);
    onChange(`${kind.kind} ${keyOf(object)} deleted`);
  };
  const released = ({ kind, object, finalizer }: Finalized): void =>
    onChange(`${kind.kind} ${keyOf(object)} freed of ${finalizer}`);
  // Rights go first, so that an operator that still runs can neither buy a machine nor add a finalizer again.
  const installed = await findInstalled(client, namespace, parts);
  const isRight = ({ kind }: Installed): boolean => kind.kind === ClusterRoleBindings.kind;
  for (const entry of installed.filter(isRight)) await remove(entry);
  if (hasMachines && !dryRun) await refuseIfHeld(client, "They were bought just now. Install Slipway again.");
  for (const entry of installed.filter((candidate) => !isRight(candidate))) await remove(entry);

  if (dryRun) (await findFinalized(client, parts)).forEach(released);
  else await releaseFinalizers(client, parts, released);
}

async function giveBack(client: KubeClient, options: UninstallOptions): Promise<void> {
  const held = await heldMachines(client);
  if (held.length > 0 && !options.dryRun) {
    await returnMachines(client, options.namespace, options.timeoutMs);
    await refuseIfHeld(client, 'They are being returned. See "slipway machines list -A", and run this again.');
  }
  for (const machines of held) options.onChange(`${machines} returned`);
}

/** Roles and finalizers are cluster-wide, so an uninstall in the wrong namespace would break the real install. */
async function requireInstalledIn(client: KubeClient, namespace: string): Promise<void> {
  for (const name of ["slipway-runtime", "slipway-mesh-runtime"]) {
    const actual = (await client.find(ClusterRoleBindings, { name }))?.subjects?.[0]?.namespace ?? namespace;
    if (actual === namespace) continue;
    throw new SlipwayError(`Slipway is installed in ${actual}, not in ${namespace}`, { hint: `Pass -n ${actual}.` });
  }
}
