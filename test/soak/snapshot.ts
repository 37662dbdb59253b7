// One look at the machines: what the providers have been asked for, read from them, beside the operator's own record.
import { AppWrappers } from "../../src/api/appwrapper.js";
import { MachineDeployments } from "../../src/api/cluster-api.js";
import { Nodes } from "../../src/api/core.js";
import { NodeClaims } from "../../src/api/karpenter.js";
import { MachineSets } from "../../src/api/machine-api.js";
import { CLAIM_LABEL, MachineClaims } from "../../src/api/machine-claim.js";
import { Pods } from "../../src/api/pod.js";
import { dialect as clusterApi } from "../../src/capacity/backends/cluster-api/dialect.js";
import { dialect as machineApi } from "../../src/capacity/backends/machine-api/dialect.js";
import { MissingApiError } from "../../src/kube/errors.js";
import { isDeleting } from "../../src/kube/objects.js";
import { NODE_GROUP_LABEL } from "../../src/sandbox/stand-ins/autoscaler.js";
import { OCM_POOL_LABEL } from "../../src/sandbox/stand-ins/ocm/ocm.js";
import type { SoakCluster } from "./cluster.js";

export type Snapshot = Awaited<ReturnType<typeof takeSnapshot>>;

const claimOf = ({ metadata }) => metadata.labels?.[CLAIM_LABEL];

export async function takeSnapshot({ box, stock }: SoakCluster) {
  // A fault may have removed the kind's CRD.
  const list = (kind) =>
    box.admin.list(kind).catch((error) => (error instanceof MissingApiError ? [] : Promise.reject(error)));
  const live = async (kind) => (await list(kind)).filter((object) => !isDeleting(object));
  const [sets, deployments, nodeClaims, nodes] = await Promise.all(
    [MachineSets, MachineDeployments, NodeClaims, Nodes].map(live),
  );
  const borrowed = nodes.filter((node) => claimOf(node) && node.metadata.labels[NODE_GROUP_LABEL]);
  const order = (object, count) => ({ name: object.metadata.name, claim: claimOf(object), count });
  const orders = [
    // One replica of the source is the admin's own.
    ...sets.map((set) => order(set, set.spec.replicas - (set.metadata.name === stock.type ? 1 : 0))),
    ...deployments.map((deployment) => order(deployment, deployment.spec.replicas)),
    ...[...nodeClaims, ...borrowed].map((object) => order(object, 1)),
    ...[...box.ocm.server.pools.values()].map(({ id, labels, replicas }) =>
      order({ metadata: { name: id, labels } }, replicas),
    ),
  ].filter(({ count }) => count !== 0);

  // New Machines of a reused set that another tenant got to first. The operator marks their Nodes, and leaves them.
  const marked = nodes
    .filter((node) => claimOf(node) && !node.metadata.labels[OCM_POOL_LABEL])
    .map(({ metadata }) => metadata.name);
  const keptOf = async (dialect) =>
    (await live(dialect.machines))
      .filter((machine) => !claimOf(machine) && marked.includes(machine.status?.nodeRef?.name))
      .map((machine) => ({ machine, dialect }));
  const kept = (await Promise.all([machineApi, clusterApi].map(keptOf))).flat();
  const [claims, pods, wrappers] = await Promise.all([list(MachineClaims), live(Pods), live(AppWrappers)]);
  return { orders, kept, nodes, claims, pods, wrappers };
}
