// The operator, its webhooks, and other operators that act on the same objects.
import { MutatingWebhookConfigurations, ValidatingWebhookConfigurations } from "../../api/admission.js";
import { Leases } from "../../api/coordination.js";
import { asPredecessor, PREDECESSOR_NAMESPACES } from "../../api/predecessors.js";
import { Deployments } from "../../api/workloads.js";
import type { KubeClient } from "../../kube/client.js";
import { ifVisible } from "../../kube/errors.js";
import { keyOf } from "../../kube/objects.js";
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

/** Operators that Slipway does not stand back for, by the start of their Deployment's name. */
const RIVALS = {
  "numaresources-controller-manager": "numa",
  "odh-model-controller": "nim",
  "opendatahub-operator": "mesh",
};

export async function checkUpstream(client: KubeClient): Promise<Finding[]> {
  const deployments = await ifVisible(client.list(Deployments));
  if (!deployments) return [hidden("upstream", "list Deployments in all namespaces")];
  const findings = deployments.flatMap((deployment) => {
    const { name, namespace = "" } = deployment.metadata;
    const stop = `kubectl scale deployment ${name} -n ${namespace} --replicas 0`;
    if (asPredecessor(deployment) && PREDECESSOR_NAMESPACES.includes(namespace)) {
      const message = `${keyOf(deployment)} still runs, and Slipway leaves its work to it`;
      return failure("upstream", message, `Uninstall it, or stop it with: ${stop}`);
    }
    const part = Object.entries(RIVALS).find(([prefix]) => name.startsWith(prefix))?.[1];
    if (!part || deployment.spec.replicas === 0) return [];
    const message = `${keyOf(deployment)} runs, and may act on the same objects as the ${part} part`;
    return warning("upstream", message, `Turn the ${part} part off, or stop it with: ${stop}`);
  });
  return findings.length > 0 ? findings : [ok("upstream", "no operator that Slipway replaces is running")];
}
