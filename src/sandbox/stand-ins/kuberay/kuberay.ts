import { randomBytes } from "node:crypto";
import { Secrets, Services, secretData } from "../../../api/core.js";
import { type CustomResourceDefinition, CustomResourceDefinitions } from "../../../api/crd.js";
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
import { pause } from "../../../support/async.js";
import { messageOf } from "../../../support/errors.js";
import { looseCrd } from "../../crds.js";
import type { Kubelets } from "../kubelets.js";
import type { PodNetwork } from "../pod-network.js";
import type { StandIn, StandInEnvironment } from "../stand-in.js";
import { CLUSTER_LABEL, GROUP_LABEL, HEAD_GROUP, type RayCluster, RayClusters, RayJobs } from "./kinds.js";
import { type Group, groupsOf, headService, podFor, statusFor, tokenSecretName } from "./objects.js";
import { rayJobController } from "./ray-jobs.js";
import { RayRuntime } from "./ray-runtime.js";
import { crdsWithoutTokenAuth, RELEASES, type Release } from "./releases.js";

const ofRay = { labels: { matchExpressions: [{ key: CLUSTER_LABEL, operator: "Exists" }] } };
const RayPods = view(Pods, ofRay);
const HeadServices = view(Services, ofRay);

/** Stands in for the KubeRay operator. */
export class KubeRay implements StandIn {
  readonly replaceable = "kuberay";
  readonly crds = [looseCrd(RayClusters), looseCrd(RayJobs)];
  readonly #environment: StandInEnvironment;
  readonly #network: PodNetwork;
  #release: Release = RELEASES["1.7"];

  constructor(environment: StandInEnvironment, kubelets: Kubelets, network: PodNetwork) {
    this.#environment = environment;
    this.#network = network;
    const { ray } = environment;
    if (ray) kubelets.runtimes.push(new RayRuntime(environment, network, ray));
  }

  /** Acts as an earlier release, with its CRDs, until the returned function is called. */
  async playOldRelease(version: "1.4" | "1.1"): Promise<() => Promise<void>> {
    const { admin } = this.#environment.plane;
    const old = crdsWithoutTokenAuth();
    const before = await Promise.all(old.map((crd) => admin.get(CustomResourceDefinitions, crd)));
    const played = this.#release;
    await this.#become(RELEASES[version], old);
    return () => this.#become(played, before);
  }

  controllers(): Controller[] {
    const clusters = defineController(RayClusters, {
      name: "kuberay",
      owns: [RayPods, HeadServices],
      backoff: { firstMs: 50, maxMs: 2000 },
      reconcile: (cluster, context) => reconcile(cluster, this.#release, context),
    });
    return [clusters, rayJobController(this.#network, () => this.#release)];
  }

  async #become(release: Release, crds: readonly CustomResourceDefinition[]): Promise<void> {
    const { admin } = this.#environment.plane;
    this.#release = release;
    for (const crd of crds)
      await admin.patch(CustomResourceDefinitions, crd, { spec: { versions: crd.spec.versions } });
    // The API server takes a new schema a moment later.
    const metadata = { name: "schema", namespace: "default" };
    const spec = { authOptions: { mode: "token" }, headGroupSpec: { template: { spec: { containers: [] } } } };
    const options = { dryRun: true, fieldValidation: "Ignore" } as const;
    const kept = async (): Promise<unknown[]> => [
      (await admin.create(RayClusters, { metadata, spec }, options)).spec.authOptions,
      (await admin.create(RayJobs, { metadata, spec: { rayClusterSpec: spec } }, options)).spec.rayClusterSpec
        ?.authOptions,
    ];
    while ((await kept()).some((field) => Boolean(field) !== release.tokenAuth)) await pause(50);
  }
}

async function reconcile(
  cluster: Stored<RayCluster>,
  release: Release,
  context: ObjectContext<RayCluster>,
): Promise<void> {
  const { cache, client, apply, report, setStatus } = context;
  if (!/^[a-z]([-a-z0-9]{0,51}[a-z0-9])?$/.test(cluster.metadata.name)) {
    throw new TerminalError("a RayCluster's name must be a DNS-1035 label of at most 53 characters");
  }
  if (!cluster.spec?.headGroupSpec?.template?.spec?.containers?.length) {
    throw new TerminalError("headGroupSpec must have at least one container");
  }
  if (tokenSecretName(cluster) && !/^(2\.(5[2-9]|[6-9]\d)|[3-9])/.test(cluster.spec.rayVersion ?? "")) {
    throw new TerminalError("token auth needs a rayVersion of 2.52.0 or later");
  }
  await ensureToken(cluster, context);
  // As in KubeRay, a Service that exists is never mended.
  if (cache.ownedBy(cluster, HeadServices).length === 0)
    await apply([ensure(HeadServices, headService(cluster, release))]);

  const groups = cluster.spec.suspend ? [] : groupsOf(cluster);
  const live = cache.ownedBy(cluster, RayPods).filter((pod) => !isDeleting(pod));
  const membersOf = ({ name, doomed = [] }: Group): typeof live =>
    live.filter(
      (pod) => pod.metadata.labels?.[GROUP_LABEL] === name && !hasEnded(pod) && !doomed.includes(pod.metadata.name),
    );
  // Under the autoscaler, only the workers that it names go.
  const kept = groups.flatMap((group) =>
    membersOf(group).slice(0, cluster.spec.enableInTreeAutoscaling ? undefined : group.size),
  );
  for (const pod of live) if (!kept.includes(pod)) await client.delete(Pods, pod);
  for (const group of groups) {
    for (let count = membersOf(group).length; count < group.size; count++) {
      await client.create(Pods, podFor(cluster, group, release)).catch(async (error: unknown) => {
        const reason = group.name === HEAD_GROUP ? "FailedCreateHeadPod" : "FailedCreateWorkerPod";
        await report({ conditions: [{ type: "ReplicaFailure", status: "True", reason, message: messageOf(error) }] });
        throw error;
      });
    }
  }

  const conditions = cluster.status?.conditions?.filter(({ type }) => type !== "ReplicaFailure");
  if (conditions) await setStatus({ ...cluster.status, conditions });
  await report(statusFor(cluster, cache.ownedBy(cluster, RayPods), release));
}

async function ensureToken(cluster: Stored<RayCluster>, { client }: ObjectContext<RayCluster>): Promise<void> {
  const name = tokenSecretName(cluster);
  if (!name || cluster.spec.authOptions?.secretName) return;
  const metadata = { name, namespace: cluster.metadata.namespace, ownerReferences: [controllerReference(cluster)] };
  if (await client.find(Secrets, metadata)) return;
  await client.create(Secrets, { metadata, data: secretData({ auth_token: randomBytes(32).toString("base64") }) });
}
