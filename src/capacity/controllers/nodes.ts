// Keeps each bought Node private to its holder, and usable: it gets the pods of every DaemonSet that belongs on it.
import { Nodes, type Taint } from "../../api/core.js";
import { Machines } from "../../api/machine-api.js";
import { CLAIM_LABEL, isReleased, MachineClaims, UNASSIGNED_TAINT } from "../../api/machine-claim.js";
import { OWNER_LABEL, POOL_LABEL } from "../../api/machine-grant.js";
import { ifVisible } from "../../kube/errors.js";
import { isDeleting, type KubeObject, refOf, type Stored } from "../../kube/objects.js";
import { selects, untolerated } from "../../placement/node-fit.js";
import {
  type CacheReader,
  type Context,
  type Controller,
  defineController,
  type Result,
  requeueAfter,
  watch,
} from "../../runtime/index.js";
import { backoffDelay } from "../../support/backoff.js";
import { containsJson, digest, sameJson } from "../../support/json.js";
import {
  claimsByNode,
  DaemonSetView,
  type NodeRecord,
  NodeView,
  OPENING_ANNOTATION,
  type Opening,
  PodView,
  podsByNode,
} from "../views.js";

type BoughtNode = Stored<NodeRecord & KubeObject>;

/** The longest that a Node stays cordoned for DaemonSets that do not place their pods. */
const OPEN_MS = 30_000;
const REOPEN = { firstMs: 1000, maxMs: 3_600_000 };

export function nodeController(): Controller {
  const nodesOfClaims = (cache: CacheReader): string[] =>
    cache.list(MachineClaims).flatMap(({ status }) => (status?.machines ?? []).flatMap(({ node }) => node ?? []));
  return defineController(NodeView, {
    name: "bought-node",
    backoff: { firstMs: 5, maxMs: 30_000 },
    watches: [
      watch(MachineClaims, ({ status }) => (status?.machines ?? []).map(({ node }) => node)),
      watch(DaemonSetView, (_, cache) => nodesOfClaims(cache)),
      watch(PodView, ({ daemon, node = "" }, cache) =>
        daemon && cache.lookup(claimsByNode, node).length > 0 ? [node] : [],
      ),
    ],
    reconcile: (node, context) => reconcileNode(node, context.now(), context),
  });
}

async function reconcileNode(node: BoughtNode, now: number, context: Context): Promise<Result> {
  const { name, resourceVersion } = node.metadata;
  const [claim] = context.cache.lookup(claimsByNode, name);
  if (!claim) return undefined;
  const index = claim.status?.machines.findIndex((machine) => machine.node === name && !machine.goneAt) ?? -1;
  const released = isReleased(claim, index);
  const holder = released ? undefined : claim.spec.machines[index]?.holder;
  const labels = {
    [CLAIM_LABEL]: claim.metadata.name,
    ...(holder && {
      ...withoutKeysOf(claim.spec.nodeLabels, node.labels),
      [OWNER_LABEL]: holder.owner.uid,
      [POOL_LABEL]: holder.pool,
    }),
  };
  // A machine that waits for its next holder must not attract the pods of its last.
  const vacated = !holder && !released && OWNER_LABEL in node.labels && { [OWNER_LABEL]: null, [POOL_LABEL]: null };
  const taint: Taint = { ...UNASSIGNED_TAINT, ...(holder && { value: holder.owner.uid }) };
  // An adopted Node gets no owner taint: pods that MCAD started have no toleration, and their replacements need the
  // Node.
  const isPrivate = !claim.spec.adopted;
  const waiting = isPrivate && holder ? blockedDaemonSets(node, taint, context.cache) : [];
  const opening = nextOpening(node, waiting, now);
  const [wasOpen, open] = [node.opening.openedAt !== undefined, opening.openedAt !== undefined];
  if (open && !wasOpen) await detachTaint(node, context);

  const others = node.taints.filter((one) => !isOwnerTaint(one));
  const tainted = node.taints.some((one) => isOwnerTaint(one) && one.value === taint.value);
  const taints = open ? (wasOpen ? undefined : others) : isPrivate && !tainted ? [...others, taint] : undefined;
  // A drain or an update may have begun while our cordon was set. The cordon then stays, because they rely on it.
  const unschedulable = open ? true : wasOpen && !released && !node.updating ? null : undefined;
  if (taints || vacated || !sameJson(opening, node.opening) || !containsJson(node.labels, labels)) {
    const annotations = { [OPENING_ANNOTATION]: Object.keys(opening).length > 0 ? JSON.stringify(opening) : null };
    await context.client.patch(Nodes, node, {
      metadata: { resourceVersion, labels: { ...labels, ...vacated }, annotations },
      spec: { taints, unschedulable },
    });
  }
  const dueAt = opening.openedAt === undefined ? opening.retryAt : opening.openedAt + OPEN_MS;
  return dueAt !== undefined && dueAt > now ? requeueAfter(dueAt - now) : undefined;
}

/**
 * Decides when to open a Node to DaemonSets that lack our toleration. Their pods tolerate a cordon and ordinary pods do
 * not, so for a moment the owner taint is replaced by a cordon. The DaemonSets place their pods, which then stay, and
 * no tenant's pod can enter.
 */
function nextOpening(node: NodeRecord, waiting: readonly string[], now: number): Opening {
  const { openedAt, retryAt = 0, ...last } = node.opening;
  if (waiting.length === 0) return {};
  const wanted = digest(waiting);
  const tries = last.wanted === wanted ? (last.tries ?? 0) : 0;
  if (openedAt === undefined) {
    const mayOpen = node.ready && !node.unschedulable && !node.updating && (tries === 0 || now >= retryAt);
    return mayOpen ? { openedAt: now, wanted, tries } : node.opening;
  }
  const disturbed = !node.unschedulable || node.taints.some(isOwnerTaint);
  if (!disturbed && now < openedAt + OPEN_MS) return node.opening;
  // A cordon that lasted to its deadline has kept the holder's pods out as well, so the next one waits longer.
  const failures = tries + (disturbed ? 1 : 7);
  return { wanted, tries: failures, retryAt: now + backoffDelay(REOPEN, failures) };
}

/** Uids of the DaemonSets that have no pod on the Node, and that only the owner taint keeps off. */
function blockedDaemonSets(node: BoughtNode, taint: Taint, cache: CacheReader): string[] {
  const { name } = node.metadata;
  const present = new Set(cache.lookup(podsByNode, name).map(({ daemon }) => daemon));
  const lasting = node.taints.filter((one) => !isOwnerTaint(one) && one.key !== "node.kubernetes.io/unschedulable");
  return cache
    .list(DaemonSetView)
    .filter((one) => !present.has(one.metadata.uid) && !isDeleting(one) && selects(one, { name, labels: node.labels }))
    .filter(({ tolerations }) => untolerated([taint], tolerations) && !untolerated(lasting, tolerations))
    .map(({ metadata }) => metadata.uid)
    .sort();
}

/** Removes the owner taint from the Node's Machine. The Machine API would otherwise put it back on the Node. */
async function detachTaint({ machine: key }: BoughtNode, { client }: Context): Promise<void> {
  const machine = key ? await ifVisible(client.get(Machines, refOf(key))) : undefined;
  if (!machine?.spec?.taints?.some(isOwnerTaint)) return;
  const taints = machine.spec.taints.filter((taint) => !isOwnerTaint(taint));
  await ifVisible(
    client.patch(Machines, machine, {
      metadata: { resourceVersion: machine.metadata.resourceVersion },
      spec: { taints },
    }),
  );
}

function isOwnerTaint({ key, effect }: Taint): boolean {
  return key === UNASSIGNED_TAINT.key && effect === UNASSIGNED_TAINT.effect;
}

/** A wrapper's name must not overwrite a label that the Node has for another purpose. */
function withoutKeysOf(wanted: Record<string, string> = {}, present: Record<string, string>): Record<string, string> {
  return Object.fromEntries(Object.entries(wanted).filter(([key]) => !(key in present)));
}
