import { randomBytes } from "node:crypto";
import { Secrets, Services, secretData } from "../../../api/core.js";
import { hasEnded, Pods } from "../../../api/pod.js";
import { controllerReference, isDeleting, type Stored } from "../../../kube/objects.js";
import {
  type Controller,
  defineController,
  ensure,
  type ObjectContext,
  TerminalError,
  view,
} from "../../../runtime/index.js";
import { messageOf } from "../../../support/errors.js";
import { looseCrd } from "../../crds.js";
import type { Kubelets } from "../kubelets.js";
import type { PodNetwork } from "../pod-network.js";
import type { StandIn, StandInEnvironment } from "../stand-in.js";
import { CLUSTER_LABEL, GROUP_LABEL, HEAD_GROUP, type RayCluster, RayClusters, RayJobs } from "./kinds.js";
import { groupsOf, headService, podFor, statusFor, tokenSecretName } from "./objects.js";
import { rayJobController } from "./ray-jobs.js";
import { RayRuntime } from "./ray-runtime.js";

const ofRay = { labels: { matchExpressions: [{ key: CLUSTER_LABEL, operator: "Exists" }] } };
const RayPods = view(Pods, ofRay);
const HeadServices = view(Services, ofRay);

/** Stands in for the KubeRay operator. */
export class KubeRay implements StandIn {
  readonly replaceable = "kuberay";
  readonly crds = [looseCrd(RayClusters), looseCrd(RayJobs)];
  readonly #jobs: Controller;

  constructor(environment: StandInEnvironment, kubelets: Kubelets, network: PodNetwork) {
    this.#jobs = rayJobController(environment, network);
    if (environment.ray) kubelets.runtimes.push(new RayRuntime(environment, network, environment.ray));
  }

  controllers(): Controller[] {
    const backoff = { firstMs: 50, maxMs: 2000 };
    return [
      defineController(RayClusters, { name: "kuberay", owns: [RayPods, HeadServices], backoff, reconcile }),
      this.#jobs,
    ];
  }
}

async function reconcile(cluster: Stored<RayCluster>, context: ObjectContext<RayCluster>): Promise<void> {
  const { cache, client, apply, report, setStatus } = context;
  if (!/^[a-z]([-a-z0-9]{0,51}[a-z0-9])?$/.test(cluster.metadata.name)) {
    throw new TerminalError("a RayCluster's name must be a DNS-1035 label of at most 53 characters");
  }
  if (!cluster.spec?.headGroupSpec?.template?.spec?.containers?.length) {
    throw new TerminalError("headGroupSpec must have at least one container");
  }
  await ensureToken(cluster, context);
  await apply([ensure(HeadServices, headService(cluster))]);

  const groups = cluster.spec.suspend ? [] : groupsOf(cluster);
  const live = cache.ownedBy(cluster, RayPods).filter((pod) => !isDeleting(pod));
  const membersOf = (group: string): typeof live =>
    live.filter((pod) => pod.metadata.labels?.[GROUP_LABEL] === group && !hasEnded(pod));
  const kept = groups.flatMap(({ name, size }) => membersOf(name).slice(0, size));
  for (const pod of live) if (!kept.includes(pod)) await client.delete(Pods, pod);
  for (const group of groups) {
    for (let count = membersOf(group.name).length; count < group.size; count++) {
      await client.create(Pods, podFor(cluster, group)).catch(async (error: unknown) => {
        const reason = group.name === HEAD_GROUP ? "FailedCreateHeadPod" : "FailedCreateWorkerPod";
        await report({ conditions: [{ type: "ReplicaFailure", status: "True", reason, message: messageOf(error) }] });
        throw error;
      });
    }
  }

  const conditions = cluster.status?.conditions?.filter(({ type }) => type !== "ReplicaFailure");
  if (conditions) await setStatus({ ...cluster.status, conditions });
  await report(statusFor(cluster, cache.ownedBy(cluster, RayPods)));
}

async function ensureToken(cluster: Stored<RayCluster>, { client }: ObjectContext<RayCluster>): Promise<void> {
  const name = tokenSecretName(cluster);
  if (!name || cluster.spec.authOptions?.secretName) return;
  const metadata = { name, namespace: cluster.metadata.namespace, ownerReferences: [controllerReference(cluster)] };
  if (await client.find(Secrets, metadata)) return;
  await client.create(Secrets, { metadata, data: secretData({ auth_token: randomBytes(32).toString("base64") }) });
}
