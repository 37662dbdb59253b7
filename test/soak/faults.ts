// What goes wrong during a soak. Each fault ends by itself, and resolves when it has.
import { expect } from "vitest";
import { AppWrappers } from "../../src/api/appwrapper.js";
import { ClusterMachines } from "../../src/api/cluster-api.js";
import { Namespaces, Nodes } from "../../src/api/core.js";
import { CustomResourceDefinitions } from "../../src/api/crd.js";
import { NodeClaims } from "../../src/api/karpenter.js";
import { Machines } from "../../src/api/machine-api.js";
import { MachineCatalogs, MachineReports } from "../../src/api/machine-catalog.js";
import { CLAIM_LABEL, MachineClaims } from "../../src/api/machine-claim.js";
import { MachineGrants, OWNER_LABEL } from "../../src/api/machine-grant.js";
import { MachineUsages } from "../../src/api/machine-usage.js";
import { RayClusters } from "../../src/api/ray.js";
import { Routes } from "../../src/api/route.js";
import { Templates } from "../../src/api/template.js";
import { NodeResourceTopologies } from "../../src/api/topology.js";
import { SPOT_LABEL } from "../../src/capacity/plan/candidates.js";
import { resourceName } from "../../src/kube/kind.js";
import { installCrds } from "../../src/sandbox/crds.js";
import { pause } from "../../src/support/async.js";
import { retry, type SoakCluster } from "./cluster.js";
import { choose } from "./plan.js";

const REMOVABLE = [
  ...[Routes, Templates, RayClusters, NodeResourceTopologies, AppWrappers],
  ...[MachineGrants, MachineCatalogs, MachineReports],
];
const COST_RECORD = [MachineClaims, MachineUsages];
/** A request that times out makes the operator give up all its connections, the dead watches among them. */
const DEAD_WATCH_MS = 35_000;

/** Mostly one of the two main replicas, which have five of the six parts. */
const victim = ({ operators }: SoakCluster, pick) => operators[choose(pick, [1, 0, 2, 0, 2])];
const lasting = (pick, longestMs) => pause((longestMs * (1 + (pick % 10))) / 10);

const turns = new Map<string, Promise<unknown>>();

/** Two faults of one kind on one thing follow each other, so that neither undoes the other half-way. */
function inTurn(key: string, fault: () => Promise<unknown>) {
  turns.set(key, (turns.get(key) ?? Promise.resolve()).then(fault));
  return turns.get(key);
}

async function failRequests(cluster: SoakCluster, pick, how) {
  const { network } = victim(cluster, pick);
  network.fail(how);
  await lasting(pick, 500);
  network.heal();
}

async function failNgc({ box }: SoakCluster, pick, reply) {
  const override = () => reply;
  box.ngc.overrides.add(override);
  await lasting(pick, 2000);
  box.ngc.overrides.delete(override);
}

function removeCrd({ box }: SoakCluster, pick, kinds) {
  const name = resourceName(choose(pick, kinds));
  return inTurn(name, async () => {
    // By uid, because the NUMA part puts its own CRD back at once.
    const stored = async () => (await box.admin.find(CustomResourceDefinitions, { name }))?.metadata.uid;
    const uid = await retry(stored);
    await retry(() => box.admin.delete(CustomResourceDefinitions, { name }));
    await expect.poll(stored, { timeout: 180_000, interval: 250, message: `${name} must go` }).not.toBe(uid);
    await lasting(pick, 1000);
    const crds = box.sandbox.crds.filter(({ metadata }) => metadata.name === name);
    // An API server that is killed while it takes in a CRD can leave that unserved for minutes.
    await inTurn("API server", () => retry(() => installCrds(box.admin, crds)));
  });
}

type Fault = (cluster: SoakCluster, pick: number) => unknown;

/** Each with its weight. Those that stop everything for seconds are rare, or no work would be under way to disturb. */
export const FAULTS: Record<string, [number, Fault]> = {
  "SIGKILL of the operator": [14, (cluster, pick) => victim(cluster, pick).process.kill()],
  "API server restart": [1, ({ box }) => inTurn("API server", () => box.restartApiServer())],
  "etcd compaction": [16, ({ box }) => inTurn("etcd", () => box.etcd.compact())],
  "connections cut": [8, (cluster, pick) => victim(cluster, pick).network.cut()],
  "connections half-open": [
    3,
    (cluster, pick) => {
      const operator = victim(cluster, pick);
      operator.network.halfOpen();
      if (operator !== cluster.operators[1]) cluster.deafUntil = Date.now() + DEAD_WATCH_MS;
    },
  ],
  "API server 429": [4, (cluster, pick) => failRequests(cluster, pick, 429)],
  "API server 5xx": [4, (cluster, pick) => failRequests(cluster, pick, choose(pick, [500, 503, 504]))],
  "OCM 429 or 5xx": [
    40,
    ({ box }, pick) => {
      const [method, status] = [choose(pick, ["GET", "POST", "DELETE"]), choose(pick >> 2, [429, 500, 503])];
      // The worst is a call that took effect and says that it did not. Unused faults must not pile up into an outage.
      box.ocm.server.faults.unshift({ method, status, afterEffect: status >= 500 && pick % 2 === 0 });
      box.ocm.server.faults.splice(4);
    },
  ],
  "OCM tokens expire": [10, ({ box }) => box.ocm.server.accessTokens.clear()],
  "NGC 429": [15, (cluster, pick) => failNgc(cluster, pick, { status: 429, headers: { "retry-after": "1" } })],
  "NGC 5xx": [25, (cluster, pick) => failNgc(cluster, pick, { status: choose(pick, [500, 502, 503]) })],
  "NGC answers with a web page": [
    10,
    (cluster, pick) => failNgc(cluster, pick, { status: 200, body: "<html>Back soon" }),
  ],
  "stock-out": [
    15,
    async ({ box, stock, setSoldOutElsewhere }, pick) => {
      box.cloud.set(stock.type, { stockOut: choose(pick, ["failed", "provisioning"]) });
      setSoldOutElsewhere(true);
      await lasting(pick, 2000);
      stock.setSoldOut(false);
      setSoldOutElsewhere(false);
    },
  ],
  "machine lost": [
    10,
    ({ box }, pick) =>
      retry(async () => {
        const [machines, nodeClaims, nodes] = await Promise.all(
          [Machines, NodeClaims, Nodes].map((kind) => box.admin.list(kind, { labelSelector: CLAIM_LABEL })),
        );
        // A Node that `reuse` has left to the admin has no holder, and nothing would replace it.
        const held = nodes.filter(({ metadata }) => metadata.labels[OWNER_LABEL]);
        const ofClusterApi = await box.admin.list(ClusterMachines, { labelSelector: CLAIM_LABEL });
        const lost = choose(pick, [...machines, ...nodeClaims, ...held, ...ofClusterApi]);
        const kind = [Machines, NodeClaims, Nodes, ClusterMachines].find(
          (one) => one.apiVersion === lost?.apiVersion && one.kind === lost.kind,
        );
        if (kind) await box.admin.delete(kind, lost);
      }),
  ],
  "CRD removed and restored": [3, (cluster, pick) => removeCrd(cluster, pick, REMOVABLE)],
  "CRD of the cost record removed and restored": [1, (cluster, pick) => removeCrd(cluster, pick, COST_RECORD)],
  "spot interruption": [
    10,
    ({ box }, pick) =>
      retry(async () => {
        const nodes = await box.admin.list(Nodes, { labelSelector: `${SPOT_LABEL},${OWNER_LABEL}` });
        if (nodes.length > 0) await box.cloud.interrupt(choose(pick, nodes).metadata.name);
      }),
  ],
  "namespace deleted": [
    8,
    async ({ box, tenants, addTenant }, pick) => {
      const [gone] = tenants.splice(pick % tenants.length, 1, await retry(addTenant));
      await retry(async () => {
        const stored = await box.admin.find(Namespaces, { name: gone.namespace });
        if (stored && !stored.metadata.deletionTimestamp) await box.admin.delete(Namespaces, stored);
      });
      gone.client.close();
    },
  ],
};
