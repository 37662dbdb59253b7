import { Pods } from "../../src/api/pod.js";
import { defineKind } from "../../src/kube/kind.js";
import type { TestSandbox } from "../support/index.js";

export const SIZE = { cpu: 4, memoryMb: 16_384, gpus: 1 };
const Budgets = defineKind("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets");

/** A running pod on the Node, which a disruption budget keeps from being evicted. */
export async function protectedPod(box: TestSandbox, context, nodeName: string) {
  const { namespace } = await box.tenant(context);
  const metadata = { name: "protected", namespace, labels: { app: "protected" } };
  const pod = await box.admin.create(Pods, {
    metadata,
    spec: { nodeName, containers: [{ name: "main", image: "none" }] },
  });
  await box.admin.create(Budgets, { metadata, spec: { minAvailable: 1, selector: { matchLabels: metadata.labels } } });
  await context.expect.poll(async () => (await box.admin.get(Budgets, metadata)).status?.currentHealthy).toBe(1);
  return pod;
}
