import { AppWrappers } from "../../api/appwrapper.js";
import { type GrantPhase, type GrantSummary, grantSummary } from "../../api/grant-summary.js";
import { KUEUE_VERSIONS } from "../../api/kueue.js";
import { MachineGrants } from "../../api/machine-grant.js";
import type { Market } from "../../api/quote.js";
import type { KubeClient } from "../../kube/client.js";
import { firstServed } from "../../kube/discovery.js";
import { ifVisible, isForbidden } from "../../kube/errors.js";
import type { Kind } from "../../kube/kind.js";

/** The machines of one type that one workload holds. */
export interface HeldMachines {
  /** The workload that holds the machines. */
  readonly owner: { readonly kind: string; readonly namespace: string; readonly name: string };
  /** The instance type, such as `g4dn.xlarge`. */
  readonly type: string;
  readonly market: Market;
  readonly count: number;
  /** How many of the `count` machines are ready for pods. */
  readonly ready: number;
  /** How many were made from a source, such as a MachineSet, that has changed since, as by a new machine image. */
  readonly drifted: number;
  /** The hourly price of one machine at the time of the purchase. Null if it was not known. */
  readonly pricePerHour: number | null;
  /** The phase of the workload's MachineGrant. */
  readonly phase: GrantPhase;
  /** A stable code for why it is in that phase. `message` says the same in a sentence. */
  readonly reason: string;
  readonly message: string;
  /** When the machines were asked for, in ISO 8601. */
  readonly heldSince: string;
}

type Holding = { owner: HeldMachines["owner"]; summary: GrantSummary | undefined };

export async function listHeld(client: KubeClient, namespace: string | undefined): Promise<HeldMachines[]> {
  const holdings = await fromGrants(client, namespace).catch(async (error: unknown) => {
    const visible = isForbidden(error) && (await fromOwners(client, namespace));
    if (visible) return visible;
    throw error;
  });
  return holdings.flatMap(rowsOf).sort((a, b) => a.heldSince.localeCompare(b.heldSince));
}

async function fromGrants(client: KubeClient, only: string | undefined): Promise<Holding[]> {
  return (await client.list(MachineGrants)).flatMap((grant) => {
    const { kind, namespace, name } = grant.spec.owner;
    return (only ?? namespace) === namespace ? { owner: { kind, namespace, name }, summary: grant.status } : [];
  });
}

/** Undefined if the caller may list no kind of owner. */
async function fromOwners(client: KubeClient, namespace: string | undefined): Promise<Holding[] | undefined> {
  const versions: Kind[][] = [[AppWrappers], KUEUE_VERSIONS.map(({ Workloads }) => Workloads)];
  const lists = await Promise.all(
    versions.map(async (candidates) => {
      const kind = await firstServed(client, candidates);
      return kind && ifVisible(client.list(kind, { namespace, metadataOnly: true }));
    }),
  );
  if (!lists.some(Boolean)) return undefined;
  return lists
    .flatMap((list) => list ?? [])
    .map((object) => ({
      owner: { kind: object.kind, namespace: object.metadata.namespace ?? "", name: object.metadata.name },
      summary: grantSummary(object),
    }));
}

function rowsOf({ owner, summary }: Holding): HeldMachines[] {
  if (typeof summary?.heldSince !== "string") return [];
  const { phase, reason, message, heldSince, machines = [] } = summary;
  return machines.map(({ type, market = "on-demand", count, ready, drifted = 0, pricePerHour = null }) => {
    return { owner, type, market, count, ready, drifted, pricePerHour, phase, reason, message, heldSince };
  });
}
