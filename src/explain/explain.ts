// Reads the objects that concern one object and explains its state. It also probes the dashboard and the operator,
// which no object reports on.
import type { KubeClient } from "../kube/client.js";
import { readCollections, WatchedCollections } from "../kube/collections.js";
import { ApiError } from "../kube/errors.js";
import type { KubeObject } from "../kube/objects.js";
import { RayClusterError } from "../ray/client/errors.js";
import { createRay, ingressOf, type Verdict } from "../ray/client.js";
import { openScope, pause } from "../support/async.js";
import { messageOf } from "../support/errors.js";
import { didYouMean } from "../support/nearest.js";
import { chainsOf } from "./chains.js";
import { dependsOnOperator, leaseFor, webhookChecker, withLeaseChecked, withOperatorDown } from "./operator-health.js";
import { explainAccount, explainKfDef, explainModel, explainNuma } from "./platform.js";
import type { CollectionName, Objects, Snapshot, Sources } from "./snapshot.js";
import { accountSources, meshSources, modelSources, numaSources, operatorSources, workloadSources } from "./sources.js";
import { withPrecondition } from "./stages.js";
import type { Target } from "./target.js";
import type { Explanation } from "./types.js";
import { explainChain, KUBERAY_MISSING } from "./workload.js";

export interface ExplainOptions {
  readonly operatorNamespace: string;
  /** Call a ready Ray cluster's dashboard. */
  readonly dashboardCheck: boolean;
}

const KINDS: Record<Target["kind"], { home: CollectionName; sources(namespace: string): Sources }> = {
  RayCluster: { home: "clusters", sources: workloadSources },
  RayJob: { home: "rayJobs", sources: workloadSources },
  AppWrapper: { home: "wrappers", sources: workloadSources },
  Workload: { home: "workloads", sources: workloadSources },
  Account: { home: "accounts", sources: accountSources },
  InferenceService: { home: "models", sources: modelSources },
  KfDef: { home: "kfDefs", sources: meshSources },
  NUMAResourcesOperator: { home: "numaOperators", sources: numaSources },
};

const DASHBOARD_TIMEOUT_MS = 15_000;
/** How often to check again, since no event announces a Lease that runs out or a dashboard that comes up. */
const RECHECK_MS = 5000;
const SETTLE_MS = 250;

export async function explain(client: KubeClient, target: Target, options: ExplainOptions): Promise<Explanation> {
  return explainer(
    client,
    target,
    options,
  )(await readCollections<Objects>(client, sourcesFor(client, target, options)));
}

/** Yields at each change, and ends once the object no longer waits. */
export async function* followExplanation(
  parent: KubeClient,
  target: Target,
  options: ExplainOptions & { readonly onOutage: (message: string) => void },
): AsyncGenerator<Explanation> {
  let current = await explain(parent, target, options);
  yield current;
  const { signal, close } = openScope(parent.signal);
  try {
    const client = parent.with({ signal });
    const watched = new WatchedCollections<Objects>(client, sourcesFor(client, target, options));
    const explainIn = explainer(client, target, options);
    let outage: unknown;
    while (current.state === "Waiting") {
      await watched.changed.wait(signal, RECHECK_MS);
      await pause(SETTLE_MS, signal);
      signal.throwIfAborted();
      if (watched.failure && !outage) options.onOutage(messageOf(watched.failure));
      outage = watched.failure;
      if (outage || !watched.loaded) continue;
      let next = await explainIn(watched.current());
      // Watches of different kinds may disagree for a moment, so an end is confirmed by a fresh read.
      if (next.state !== "Waiting") next = await explain(client, target, options);
      if (JSON.stringify(next) !== JSON.stringify(current)) yield next;
      current = next;
    }
  } finally {
    close();
  }
}

function sourcesFor({ namespace }: KubeClient, { kind }: Target, options: ExplainOptions): Sources {
  return { ...KINDS[kind].sources(namespace), ...operatorSources(options.operatorNamespace) };
}

function explainer(
  client: KubeClient,
  target: Target,
  options: ExplainOptions,
): (snapshot: Snapshot) => Promise<Explanation> {
  const webhookFails = webhookChecker(
    client,
    target.kind === "KfDef" ? "mesh" : target.kind === "Account" ? "nim" : "queue",
  );
  return async (snapshot) => {
    const found =
      target.kind === "InferenceService"
        ? explainModel(target.name, client.namespace, snapshot)
        : (explainPlatform(snapshot, target) ?? (await explainWorkload(snapshot, client, target, options)));
    if (!found) return explainAbsence(snapshot, target, client.namespace);
    if (leaseFor(found, snapshot) || !dependsOnOperator(found)) return withLeaseChecked(found, snapshot, Date.now());
    return withOperatorDown(found, (await webhookFails()) ? "its webhook does not answer" : undefined);
  };
}

function explainPlatform(snapshot: Snapshot, { name }: Target): Explanation | undefined {
  const named = <T extends KubeObject>(objects: readonly T[] = []): T[] =>
    objects.filter(({ metadata }) => metadata.name === name);
  // The snapshot holds only the target's kind, so at most one of these lists has anything in it.
  return [
    ...named(snapshot.accounts).map((account) => explainAccount(account, snapshot)),
    ...named(snapshot.kfDefs).map((kfdef) => explainKfDef(kfdef, snapshot)),
    ...named(snapshot.numaOperators).map((resource) => explainNuma(resource, snapshot)),
  ][0];
}

async function explainWorkload(
  snapshot: Snapshot,
  client: KubeClient,
  target: Target,
  { dashboardCheck }: ExplainOptions,
): Promise<Explanation | undefined> {
  const ingress = ingressOf(client);
  const all = chainsOf(snapshot)
    .filter(({ subjects }) => subjects.some(({ kind, name }) => kind === target.kind && name === target.name))
    .map((chain) => ({ chain, explanation: explainChain(chain, snapshot, { ingress }) }));
  // A wrapper may hold several clusters. If one is blocked, that one is explained.
  const chosen = all.find(({ explanation }) => explanation.blocker) ?? all[0];
  if (!chosen) return undefined;
  const { chain, explanation } = chosen;
  const tryDashboard = dashboardCheck && explanation.kind === "RayCluster" && !explanation.blocker;
  const probed = tryDashboard ? await probeDashboard(client, explanation.name) : undefined;
  return { ...(probed ? explainChain(chain, snapshot, { ingress, probed }) : explanation), ...target };
}

async function probeDashboard(client: KubeClient, name: string): Promise<Verdict | undefined> {
  try {
    for await (const status of createRay(client).progress(name, { timeoutMs: DASHBOARD_TIMEOUT_MS })) return status;
    return undefined;
  } catch (error) {
    client.signal?.throwIfAborted();
    if (error instanceof RayClusterError) return error.status;
    if (error instanceof ApiError && error.status === 403) return undefined;
    return { state: "Ready", stage: "dashboard", reason: "DashboardStarting", message: messageOf(error) };
  }
}

function explainAbsence(snapshot: Snapshot, { kind, name }: Target, namespace: string): Explanation {
  const { home } = KINDS[kind];
  const gap = snapshot.gaps[home];
  const where = kind === "NUMAResourcesOperator" ? "" : ` in namespace ${namespace}`;
  if (gap === "missing" && kind.startsWith("Ray")) {
    return withPrecondition({ kind, name, namespace, state: "Failed", stages: [], unseen: [] }, KUBERAY_MISSING);
  }
  const hint = "`slipway doctor` shows what this cluster and your rights allow.";
  if (gap === "missing") throw new ApiError(404, "NotFound", `the cluster does not serve ${kind}s`, hint);
  if (gap) throw new ApiError(403, "Forbidden", `you may not list ${kind}s${where}`, hint);
  const known = [
    ...(snapshot[home] ?? []).map(({ metadata }) => metadata.name),
    ...chainsOf(snapshot).flatMap(({ subjects: [subject] }) => (subject.kind === kind ? subject.name : [])),
  ];
  throw new ApiError(404, "NotFound", `there is no ${kind} "${name}"${where}.${didYouMean(name, known)}`);
}
