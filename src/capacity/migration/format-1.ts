// In format 1 a grant was the whole record. Each of its pools becomes a claim with the pool's id as its name, which the
// pool's sets, Machines and Nodes already carry. So nothing but the records is written, and no pod notices.
import { type ClaimSpec, MachineClaims } from "../../api/machine-claim.js";
import {
  GRANT_FORMAT,
  type GrantSpec,
  MACHINES_FINALIZER,
  type MachineGrant,
  MachineGrants,
} from "../../api/machine-grant.js";
import { isDeleting, type Stored, type StringMap } from "../../kube/objects.js";
import type { Context } from "../../runtime/index.js";
import type { NewClaim } from "../plan/claims.js";
import type { Offer } from "../plan/snapshot.js";

interface Format1 {
  readonly spec: Omit<GrantSpec, "pools"> & {
    readonly backend: { type: string; kubeconfig?: string; clusterId?: string };
    readonly pools: ReadonlyArray<
      Pick<ClaimSpec, "strategy" | "resources"> & {
        id: string;
        type: string;
        count: number;
        gpus: number;
        source: string;
        name: string;
        podGroups: number[];
      }
    >;
    readonly nodeLabels?: StringMap;
    readonly adopted?: boolean;
    readonly deadline: string;
  };
  readonly status?: { attempt: number; phase: string; readyAt?: string };
}

export function isFormat1({ spec }: MachineGrant): boolean {
  return spec.format === undefined;
}

/** The claims come first and the grant last, so a crash in between only repeats the work. */
export async function migrateGrant(
  stored: Stored<MachineGrant>,
  offers: readonly Offer[],
  { cache, client }: Context,
): Promise<void> {
  const { grant, claims } = converted(stored, offers);
  for (const { name, spec } of claims.filter(({ name }) => !cache.get(MachineClaims, name))) {
    await client.create(MachineClaims, { metadata: { name, finalizers: [MACHINES_FINALIZER] }, spec });
  }
  const finalizers = stored.metadata.finalizers?.filter((name) => name !== MACHINES_FINALIZER) ?? [];
  await client.replace(MachineGrants, { metadata: { ...stored.metadata, finalizers }, spec: grant });
}

function converted(stored: MachineGrant, offers: readonly Offer[]): { grant: GrantSpec; claims: NewClaim[] } {
  const { spec, status: last } = stored as unknown as Format1;
  const { owner, demand, attempt, failures, avoid, grantedAt, started, backend, nodeLabels, adopted, deadline } = spec;
  const status = last?.attempt === attempt ? last : undefined;
  const deletedAt = isDeleting(stored) ? stored.metadata.deletionTimestamp : undefined;
  const deleted = deletedAt
    ? { reason: "NotNeeded", message: "The workload no longer needs its machines.", at: deletedAt }
    : undefined;
  const release = spec.release ?? deleted;
  const held = status?.phase === "Released" ? [] : spec.pools.filter(({ count }) => count > 0);
  const claims = held.map(
    ({ id, type, count, gpus, source, name, strategy, resources, podGroups }, sequence): NewClaim => {
      const offer = offers.find((one) => one.source === source && one.type === type);
      const machine = {
        holder: { owner, pool: id, podGroups, since: grantedAt },
        release: release && { reason: release.reason, message: release.message, at: release.at },
      };
      return {
        name: id,
        spec: {
          backend: { type: backend.type, location: backend.kubeconfig ?? backend.clusterId },
          // Format 1 recorded neither the price nor the source's revision, so a lost machine must be replaced through a
          // new claim.
          offer: {
            source,
            type,
            zone: offer?.zone,
            market: offer?.market ?? "on-demand",
            gpus: Math.ceil(gpus / count),
            removable: strategy !== undefined,
          },
          set: name,
          strategy,
          resources,
          nodeLabels,
          adopted,
          sequence,
          orderedAt: grantedAt,
          deadline,
          machines: Array.from({ length: count }, () => machine),
        },
      };
    },
  );
  const pools = spec.pools.map(({ id, podGroups }) => ({ id, podGroups }));
  const readyAt = status?.readyAt ?? (started ? grantedAt : undefined);
  const sequence = spec.pools.length;
  return {
    claims,
    grant: {
      format: GRANT_FORMAT,
      owner,
      demand,
      attempt,
      failures,
      avoid,
      sequence,
      pools,
      grantedAt,
      readyAt,
      started,
      release,
    },
  };
}
