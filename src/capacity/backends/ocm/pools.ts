// Machine pools (OpenShift Dedicated, ROSA classic) and node pools (hosted control planes). A claim is one of them.
import { NODE_TYPE_LABEL } from "../../../api/core.js";
import { CLAIM_LABEL, claimNameOf, UNASSIGNED_TAINT } from "../../../api/machine-claim.js";
import { nameLabelKeys } from "../../../placement/pinning.js";
import type { Context } from "../../../runtime/index.js";
import { NodeView, nodesByClaim } from "../../views.js";
import type { Claim, Fleet, Goal } from "../backend.js";
import { NODE_POOLS, type OcmPool, poolsPath, SPOT_SUFFIX } from "./catalog.js";
import { type OcmClient, OcmError } from "./client.js";

const BOOT_POLL_MS = 30_000;
const RELEASE_POLL_MS = 5000;

export async function resizePool(ocm: OcmClient, claim: Claim, { count }: Goal, context: Context): Promise<Fleet> {
  const { signal } = context;
  const { backend, set, adopted } = claim.spec;
  const path = `${poolsPath(backend)}/${encodeURIComponent(set)}`;
  const find = (): Promise<OcmPool | undefined> => ocm.callIfPresent("GET", path, signal);
  let pool = await find();
  const machines = machinesOf(claim, pool, context);
  const refused = (failure: string): Fleet => ({ machines: [], progress: "accepted", failure });

  if (count === 0) {
    if (pool && belongsTo(pool, claim)) {
      await ocm.callIfPresent("DELETE", path, signal);
      if (await find()) return { machines, progress: "accepted", pollMs: RELEASE_POLL_MS };
    }
    // OCM stops listing a pool before its machines have drained, so the claim lasts until its Nodes are gone.
    return { machines, progress: machines.length > 0 ? "accepted" : "gone" };
  }
  if (!pool) {
    // Nodes of a pool that someone deleted still count against the limit.
    if (machines.length > 0) return { machines, progress: "accepted" };
    try {
      pool = await ocm.call<OcmPool>("POST", poolsPath(backend), { body: bodyOf(claim, count), signal });
    } catch (error) {
      // The pool may exist although the reply was lost.
      pool = await find();
      if (!pool && error instanceof OcmError && [400, 402, 403, 422].includes(error.status))
        return refused(error.message);
      if (!pool) throw error;
    }
  }
  if (!belongsTo(pool, claim)) return refused(`the OCM pool ${set} belongs to someone else`);
  if (pool.replicas !== count) await ocm.call("PATCH", path, { body: { replicas: count }, signal });
  if (machines.length >= count) return { machines, progress: "accepted" };
  const message = pool.status?.message;
  const pollMs = backend.type === NODE_POOLS || adopted ? BOOT_POLL_MS : undefined;
  return { machines, progress: "accepted", note: message ? { reason: "Booting", message } : undefined, pollMs };
}

function bodyOf({ metadata, spec: { backend, set, offer } }: Claim, replicas: number): object {
  const { type, market } = offer;
  const source = offer.source.replace(SPOT_SUFFIX, "");
  return {
    id: set,
    replicas,
    labels: { [CLAIM_LABEL]: metadata.name },
    taints: [UNASSIGNED_TAINT],
    ...(market === "spot" && { aws: { spot_market_options: {} } }),
    ...(backend.type === NODE_POOLS
      ? { aws_node_pool: { instance_type: type }, subnet: source || undefined }
      : { instance_type: type, availability_zones: source ? [source] : undefined }),
  };
}

/** OCM does not list a pool's machines, so they are known by their Nodes. */
function machinesOf(claim: Claim, pool: OcmPool | undefined, { cache }: Context): Fleet["machines"] {
  const marks = instaScaleLabels(claim).filter((key) => pool?.labels?.[key] === key);
  const inherited = (marks.length > 0 ? cache.list(NodeView) : []).filter(
    ({ labels }) => labels[NODE_TYPE_LABEL] === claim.spec.offer.type && marks.some((key) => labels[key] === key),
  );
  const names = [...cache.lookup(nodesByClaim, claim.metadata.name), ...inherited].map(({ metadata }) => metadata.name);
  return [...new Set(names)].map((name) => ({ name, node: name }));
}

function belongsTo({ labels = {} }: OcmPool, claim: Claim): boolean {
  if (claimNameOf(labels)) return claimNameOf(labels) === claim.metadata.name;
  return instaScaleLabels(claim).some((key) => labels[key] === key);
}

function instaScaleLabels({ spec }: Claim): string[] {
  const owner = spec.machines[0]?.holder?.owner;
  return spec.adopted && owner ? nameLabelKeys(owner) : [];
}
