import { MachineDeployments } from "../../api/cluster-api.js";
import { Nodes } from "../../api/core.js";
import { NodeClaims } from "../../api/karpenter.js";
import { MachineSets } from "../../api/machine-api.js";
import { claimNameOf, MachineClaims } from "../../api/machine-claim.js";
import { OWNER_LABEL } from "../../api/machine-grant.js";
import { ProvisioningRequests } from "../../api/provisioning-request.js";
import { type DaemonSet, DaemonSets } from "../../api/workloads.js";
import type { KubeClient } from "../../kube/client.js";
import type { Kind } from "../../kube/kind.js";
import { controllerOf, isDeleting, keyOf } from "../../kube/objects.js";
import { daemonSetFacts, toleratesOwners } from "../../placement/daemonsets.js";
import { shellQuote } from "../../support/shell.js";
import { type Finding, failure, hidden, ok, warning } from "./finding.js";
import { visible } from "./visible.js";

/** Finds machines that cost money although no workload holds them, and DaemonSets that cannot run on bought Nodes. */
export async function checkMachines(client: KubeClient): Promise<Finding[]> {
  return [...(await checkClaims(client)), ...(await checkDaemonSets(client))];
}

async function checkClaims(client: KubeClient): Promise<Finding[]> {
  const before = await visible(client, MachineClaims);
  const kinds: Kind[] = [MachineSets, MachineDeployments, NodeClaims, ProvisioningRequests, Nodes];
  const lists = await Promise.all(kinds.map((kind) => visible(client, kind, { metadataOnly: true })));
  // The claims are read before and after the machines. Otherwise one that begins or ends meanwhile would look like a
  // leak.
  const claims = await visible(client, MachineClaims);
  if (!before || !claims || lists.includes(undefined))
    return [hidden("machines", "list MachineClaims, machine sets and Nodes")];
  const recorded = new Set([...before, ...claims].map(({ metadata }) => metadata.name));
  const orphans = lists
    .flatMap((list) => list ?? [])
    .filter(
      (object) =>
        !isDeleting(object) && [claimNameOf(object.metadata.labels)].some((name) => name && !recorded.has(name)),
    )
    .map((object) =>
      failure(
        "machines",
        `${object.kind} ${keyOf(object)} was bought for a workload, but no MachineClaim records it`,
        "Nothing will give it back. Check that no pod needs it, then remove it. Scale a shared set down; delete a copy, a pool, a NodeClaim or a request.",
      ),
    );
  const overdue = claims
    .filter(({ status }) => status?.reason === "ReleaseOverdue")
    .map(({ metadata, status }) =>
      failure(
        "machines",
        `the machines of MachineClaim ${metadata.name} should have gone back: ${status?.message}`,
        "See why the backend does not remove them, in the status and Events of their Machines.",
      ),
    );
  const findings = [...orphans, ...overdue];
  return findings.length > 0 ? findings : [ok("machines", "every machine that Slipway bought has an owner")];
}

async function checkDaemonSets(client: KubeClient): Promise<Finding[]> {
  const daemonSets = await visible(client, DaemonSets);
  if (!daemonSets) return [hidden("machines", "list DaemonSets")];
  return daemonSets
    .filter((daemonSet) => {
      const facts = daemonSetFacts(daemonSet);
      const forControlPlane = Object.keys(facts.nodeSelector).some((key) =>
        /^node-role\.kubernetes\.io\/(master|control-plane)$/.test(key),
      );
      return !forControlPlane && !toleratesOwners(facts);
    })
    .map((daemonSet) =>
      warning(
        "machines",
        `DaemonSet ${keyOf(daemonSet)} does not tolerate ${OWNER_LABEL}, so a bought Node is cordoned for a moment whenever it lacks that pod`,
        `Add the toleration: ${tolerationCommand(daemonSet)}`,
      ),
    );
}

/** An operator would undo a change to its DaemonSet, so the toleration goes into that operator's own settings. */
function tolerationCommand(daemonSet: DaemonSet): string {
  const { name, namespace } = daemonSet.metadata;
  const present = (daemonSet.spec.template.spec.tolerations ?? []).filter(({ key }) => key !== OWNER_LABEL);
  const tolerations = [...present, { key: OWNER_LABEL, operator: "Exists", effect: "NoSchedule" }];
  const patch = (target: string, spec: object): string =>
    `kubectl patch ${target} --type=merge -p ${shellQuote(JSON.stringify({ spec }))}`;
  const owner = controllerOf(daemonSet);
  const parent = shellQuote(owner?.name ?? "");
  if (owner?.kind === "ClusterPolicy")
    return patch(`clusterpolicies.nvidia.com ${parent}`, { daemonsets: { tolerations } });
  if (owner?.kind === "NVIDIADriver") return patch(`nvidiadrivers.nvidia.com ${parent}`, { tolerations });
  if (owner?.kind === "DNS") return patch(`dnses.operator.openshift.io ${parent}`, { nodePlacement: { tolerations } });
  return patch(`daemonset ${name} -n ${namespace}`, { template: { spec: { tolerations } } });
}
