import type { TestContext } from "vitest";
import { Secrets, secretValue } from "../../../src/api/core.js";
import { Pods } from "../../../src/api/pod.js";
import type { Kind } from "../../../src/kube/kind.js";
import { createRay } from "../../../src/ray/client.js";
import { scratchDirectory, type Tenant, type TestSandbox } from "../../support/index.js";
import { startJobsApi } from "../../support/jobs-api.js";

process.env.CODEFLARE_TLS_DIR = scratchDirectory();

/** Small enough for every concurrent test to fit on the sandbox's one node. */
export const TINY = {
  via: "plain",
  headCpuRequests: "10m",
  headMemoryRequests: "10Mi",
  workerCpuRequests: "10m",
  workerMemoryRequests: "10Mi",
} as const;

export const PODS_ONLY = { dashboardCheck: false };

export async function rayUser(sandbox: TestSandbox, context: TestContext, namespace?: string) {
  const tenant = await sandbox.tenant(context, { namespace });
  const names = async (kind: Kind) =>
    (await sandbox.admin.list(kind, { namespace: tenant.namespace })).map(({ metadata }) => metadata.name);
  return {
    ...tenant,
    names,
    ray: createRay(tenant.client),
    ref: (name: string) => ({ name, namespace: tenant.namespace }),
  };
}

/** Waits for a cluster's pods, and puts a Jobs API that wants the cluster's token on its head's dashboard port. */
export async function serveDashboard(
  sandbox: TestSandbox,
  context: TestContext,
  user: Tenant,
  name: string,
  { open = false } = {},
) {
  const { namespace } = user;
  await createRay(user.client).waitReady(name, PODS_ONLY);
  const labelSelector = `ray.io/cluster=${name},ray.io/node-type=head`;
  const heads = await sandbox.admin.list(Pods, { namespace, labelSelector });
  // As Ray does, it takes the token from its pod's variable.
  const source = heads[0]?.spec.containers[0]?.env?.find((it) => it.name === "RAY_AUTH_TOKEN")?.valueFrom?.secretKeyRef;
  const token = source && secretValue(await sandbox.admin.get(Secrets, { name: source.name, namespace }), source.key);
  const api = await startJobsApi(open ? undefined : token);
  context.onTestFinished(api.close);
  for (const head of heads) sandbox.network.publish(head, { 8265: api.port });
  return { ...api, token };
}
