import { Authorinos } from "../../api/authorino.js";
import { hasEnded, Pods } from "../../api/pod.js";
import { isConditionTrue } from "../../kube/conditions.js";
import { resourceName } from "../../kube/kind.js";
import { Failure, Waiting } from "../outcomes.js";
import type { Check } from "./feature.js";
import type { Mesh } from "./mesh.js";

export const controlPlaneIsReady: Check = async (mesh) => {
  const awaited = await mesh.operator.whyNotReady(mesh);
  if (awaited) throw new Waiting("WaitingForMesh", `waiting for ${awaited}`);
};

export const authorinoIsInstalled: Check = async ({ authConfigs }, cluster) => {
  for (const kind of [authConfigs, Authorinos]) {
    if (await cluster.kindOf(kind)) continue;
    throw new Failure("MissingOperator", `the Authorino operator is not installed: there is no ${resourceName(kind)}`);
  }
};

export const meshPodsAreReady: Check = (mesh) => podsAreReady(mesh, mesh.controlPlane.namespace);
export const authPodsAreReady: Check = (mesh) => podsAreReady(mesh, mesh.auth.namespace);

async function podsAreReady({ reader }: Mesh, namespace: string): Promise<void> {
  const pods = (await reader.list(Pods, { namespace })).filter((pod) => !hasEnded(pod));
  if (pods.length === 0) throw new Waiting("WaitingForMesh", `waiting for a pod in ${namespace}`);
  const unready = pods.find(({ status }) => !isConditionTrue(status?.conditions, "Ready"));
  if (unready) throw new Waiting("WaitingForMesh", `waiting for pod ${namespace}/${unready.metadata.name}`);
}
