// The operator, its webhooks, and other operators that act on the same objects.
import { MutatingWebhookConfigurations, ValidatingWebhookConfigurations } from "../../api/admission.js";
import { Leases } from "../../api/coordination.js";
import { asSuspect, confirmPredecessors } from "../../api/predecessors.js";
import { ClusterRoles } from "../../api/rbac.js";
import { Deployments } from "../../api/workloads.js";
import type { KubeClient } from "../../kube/client.js";
import { ifVisible } from "../../kube/errors.js";
import { keyOf, refOf } from "../../kube/objects.js";
import { groupBy } from "../../support/collections.js";
import { leaseTrouble, probeWebhook, WEBHOOK_PROBES } from "../operator-health.js";
import { type Finding, failure, hidden, ok, warning } from "./finding.js";

function lookAtPods(namespace: string): string {
  return `See why with: kubectl describe pods -n ${namespace} -l app.kubernetes.io/part-of=slipway`;
}

export async function checkOperator(client: KubeClient, namespace: string): Promise<Finding[]> {
  const leases = await ifVisible(client.list(Leases, { namespace }));
  if (!leases) return [hidden("operator", `list Leases in namespace ${namespace}`)];
  const own = leases.filter(({ metadata }) => ["slipway", "slipway-mesh"].includes(metadata.name));
  if (own.length === 0) {
    const remedy = `Install Slipway (docs/install.md), or give --operator-namespace. If it is there: ${lookAtPods(namespace)}`;
    return [failure("operator", `no operator has taken a Lease in namespace ${namespace}`, remedy)];
  }
  return own.map((lease) => {
    const trouble = leaseTrouble(lease, Date.now());
    if (trouble) return failure("operator", trouble, lookAtPods(namespace));
    return ok("operator", `${lease.metadata.name} is led by ${lease.spec?.holderIdentity}`);
  });
}

export async function checkWebhooks(client: KubeClient, namespace: string): Promise<Finding[]> {
  const kinds = [ValidatingWebhookConfigurations, MutatingWebhookConfigurations];
  const lists = await Promise.all(kinds.map((kind) => ifVisible(client.list(kind))));
  const own = lists.flatMap((list) => list ?? []).filter(({ metadata }) => metadata.name.startsWith("slipway-"));
  const findings = own
    .filter(({ webhooks }) => webhooks?.some(({ clientConfig }) => !clientConfig.caBundle))
    .map(({ metadata }) =>
      failure("webhooks", `${metadata.name} has no CA, which a running operator adds`, lookAtPods(namespace)),
    );

  const passed: string[] = [];
  const remedy = `Check that the operator runs and the API server can reach its webhook port. ${lookAtPods(namespace)}`;
  for (const [part, probe] of Object.entries(WEBHOOK_PROBES)) {
    if (lists.every(Boolean) && !own.some(({ metadata }) => metadata.name === `slipway-${part}`)) continue;
    const result = await probeWebhook(client, probe);
    if (result?.failure) findings.push(failure("webhooks", result.failure, remedy));
    else if (result) passed.push(probe.kind.kind);
  }
  if (findings.length > 0) return findings;
  if (passed.length > 0) return [ok("webhooks", `no webhook failed in a dry run of: ${passed.join(", ")}`)];
  if (!lists.every(Boolean)) return [hidden("webhooks", "list webhook configurations or try a dry run")];
  if (own.length > 0) return [ok("webhooks", `${own.map(keyOf).join(", ")}: a CA is set`)];
  return [warning("webhooks", "none of Slipway's is registered", "Install Slipway: see docs/install.md.")];
}

export async function checkUpstream(client: KubeClient): Promise<Finding[]> {
  const deployments = await ifVisible(client.list(Deployments));
  if (!deployments) return [hidden("upstream", "list Deployments in all namespaces")];
  const suspects = deployments.flatMap((deployment) => {
    const suspect = asSuspect(deployment);
    return suspect ? { metadata: deployment.metadata, ...suspect } : [];
  });
  const running = await ifVisible(confirmPredecessors(client, suspects));
  if (!running) return [hidden("upstream", "review the rights of other accounts")];

  const findings: Finding[] = [];
  for (const [deployment, entries] of groupBy(running, (entry) => entry.deployment)) {
    const { name, namespace } = refOf(deployment);
    const parts = entries.map(({ part }) => part);
    const message = `${deployment} still runs, and Slipway leaves its work to it (${parts.join(", ")})`;
    const stop = `kubectl scale deployment ${name} -n ${namespace} --replicas 0`;
    // A part that is off has no role, and then nothing is amiss.
    const roles = await Promise.all(
      parts.map((part) => ifVisible(client.find(ClusterRoles, { name: `slipway-${part}` }))),
    );
    const remedy = `Keep ${parts.join(" and ")} off, or stop it with: ${stop}`;
    findings.push((roles.some(Boolean) ? failure : warning)("upstream", message, remedy));
  }
  return findings.length > 0 ? findings : [ok("upstream", "no operator that Slipway replaces is running")];
}
