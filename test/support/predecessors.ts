import { allow, ClusterRoleBindings, ClusterRoles } from "../../src/api/rbac.js";
import { Deployments } from "../../src/api/workloads.js";

/** A Deployment with a predecessor's name. `empower` lets its account write `kind` in the whole cluster. */
export async function runPredecessor(admin, { onTestFinished }, ref: { name: string; namespace: string }) {
  const labels = { app: ref.name };
  const template = { metadata: { labels }, spec: { containers: [{ name: "manager", image: "manager" }] } };
  const create = async (kind, object) => {
    const created = await admin.create(kind, object);
    onTestFinished(async () => void (await admin.delete(kind, created)));
  };
  await create(Deployments, { metadata: ref, spec: { selector: { matchLabels: labels }, template } });
  return {
    async empower(kind, subresource?: string) {
      const metadata = { name: `${ref.namespace}-${ref.name}` };
      await create(ClusterRoles, { metadata, rules: [allow(["update"], kind, { subresource })] });
      await create(ClusterRoleBindings, {
        metadata,
        roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "ClusterRole", name: metadata.name },
        subjects: [{ kind: "ServiceAccount", name: "default", namespace: ref.namespace }],
      });
    },
    stop: () => admin.patch(Deployments, ref, { spec: { replicas: 0 } }),
  };
}
