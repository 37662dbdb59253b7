import { randomBytes } from "node:crypto";
import { Namespaces, Nodes, Secrets, secretData } from "../../../api/core.js";
import { MACHINE_API_NAMESPACE, Machines } from "../../../api/machine-api.js";
import type { KubeClient } from "../../../kube/client.js";
import type { Kind } from "../../../kube/kind.js";
import { isDeleting, type StringMap } from "../../../kube/objects.js";
import { type Context, type Controller, defineLoop, view } from "../../../runtime/index.js";
import type { JsonObject } from "../../../support/json.js";
import { listen, shutDown } from "../../../support/server.js";
import { LOOPBACK } from "../../ports.js";
import { REGION } from "../cluster-config.js";
import type { Kubelets } from "../kubelets.js";
import type { MachineCloud } from "../machine-cloud.js";
import { type InstanceSize, PROVIDERS } from "../machine-providers.js";
import { cloudLabels } from "../node-shape.js";
import type { StandIn, StandInEnvironment } from "../stand-in.js";
import { OCM_TOKEN, type OcmPool, OcmServer } from "./server.js";

/** Label on the Nodes and Machines that this stand-in makes: the id of their pool. */
export const OCM_POOL_LABEL = "sandbox.slipway.dev/ocm-pool";
const SECRET = { name: "instascale-ocm-secret", namespace: "instascale-system" };
const ofPools = { labels: { matchExpressions: [{ key: OCM_POOL_LABEL, operator: "Exists" }] } };
const [PoolNodes, PoolMachines] = [view(Nodes, ofPools), view(Machines, ofPools)];

/** Stands in for OpenShift Cluster Manager and the machines of its pools. Only `--platform hypershift` starts connected. */
export class Ocm implements StandIn {
  readonly server: OcmServer;
  readonly #soldOut = new Set<string>();
  readonly #environment: StandInEnvironment;
  readonly #kubelets: Kubelets;
  readonly #cloud: MachineCloud;
  #url = "";

  constructor(environment: StandInEnvironment, kubelets: Kubelets, cloud: MachineCloud, externalId: string) {
    this.#environment = environment;
    this.#kubelets = kubelets;
    this.#cloud = cloud;
    this.server = new OcmServer(externalId, environment.resync);
  }

  /** Gives the operator credentials, which makes OCM its backend. */
  async connect({ hosted, keys = { token: OCM_TOKEN } }: { hosted: boolean; keys?: StringMap }): Promise<void> {
    const { admin } = this.#environment.plane;
    this.server.hosted = hosted;
    this.server.pools.set("workers", { id: "workers", replicas: 0, subnet: hosted ? "subnet-0a" : undefined });
    await admin.apply(Namespaces, { metadata: { name: SECRET.namespace } });
    await admin.apply(Secrets, { metadata: SECRET, data: secretData(keys) });
  }

  async disconnect(): Promise<void> {
    await this.#environment.plane.admin.delete(Secrets, SECRET);
    this.server.pools.clear();
    this.#environment.resync();
  }

  /** Pools of this type get no new Nodes while it is sold out. */
  setSoldOut(type: string, soldOut: boolean): void {
    if (soldOut) this.#soldOut.add(type);
    else this.#soldOut.delete(type);
    this.#environment.resync();
  }

  reset(): void {
    this.#soldOut.clear();
    this.server.faults.length = 0;
    Object.assign(this.server, { ccs: true, multiAz: true });
  }

  async start(): Promise<void> {
    const { http } = this.server;
    this.#url = `http://${LOOPBACK}:${await listen(http, { host: LOOPBACK, port: 0 }, "the OCM stand-in")}`;
    this.#environment.teardown.add(() => shutDown(http));
    if (this.#environment.platform === "hypershift") await this.connect({ hosted: true });
  }

  operatorSettings(): JsonObject {
    // OCM does not say how many GPUs a type has.
    return { capacity: { ocm: { url: this.#url, tokenUrl: `${this.#url}/token` } } };
  }

  controllers(): Controller[] {
    const watches = [PoolNodes, PoolMachines];
    return [defineLoop({ name: "ocm-pools", watches, optional: [Machines], run: (context) => this.#fill(context) })];
  }

  /** A classic cluster's pools are made of Machines, which the Machine API runs. A hosted one shows only Nodes. */
  async #fill({ cache, client }: Context): Promise<void> {
    const { pools, sizes, hosted } = this.server;
    const classic = !hosted && cache.serves(Machines);
    const selection = { labelSelector: OCM_POOL_LABEL };
    const machines = cache.serves(Machines) ? await client.list(Machines, selection) : [];
    const nodes = await client.list(Nodes, selection);
    const named = (name: string) => (object: { metadata: { name: string } }) => object.metadata.name === name;
    const members = [
      // Red Hat's health check replaces a Machine that has lost its Node.
      ...machines.map((machine) => {
        const lost = machine.status?.nodeRef !== undefined && !nodes.some(named(machine.metadata.name));
        return { kind: Machines as Kind, object: machine, lost };
      }),
      ...nodes
        .filter(({ metadata }) => !metadata.annotations?.["machine.openshift.io/machine"])
        .map((node) => ({ kind: Nodes as Kind, object: node, lost: false })),
    ];
    const counts = new Map<string, number>();
    for (const { kind, object, lost } of members.filter((member) => !isDeleting(member.object))) {
      const id = object.metadata.labels?.[OCM_POOL_LABEL] ?? "";
      const count = counts.get(id) ?? 0;
      if (!lost && count < (pools.get(id)?.replicas ?? 0)) counts.set(id, count + 1);
      else await client.delete(kind, object);
    }
    for (const pool of [...pools.values()]) {
      const type = pool.instance_type ?? pool.aws_node_pool?.instance_type ?? "";
      const size = this.#soldOut.has(type) ? undefined : sizes.get(type);
      pool.status = size || !hosted ? undefined : { message: `InsufficientInstanceCapacity: no ${type} capacity` };
      const zones = pool.availability_zones ?? (hosted ? [pool.availability_zone ?? `${REGION}a`] : this.server.zones);
      for (let count = counts.get(pool.id) ?? 0; size && count < pool.replicas && pools.has(pool.id); count++) {
        const zone = zones[count % zones.length] as string;
        await this.#addMember(classic ? client : undefined, pool, { type, zone, size });
      }
    }
  }

  /** With a client it makes a Machine, and otherwise a Node. */
  async #addMember(
    client: KubeClient | undefined,
    { id, labels: own, taints, aws, aws_node_pool, root_volume }: OcmPool,
    { type, zone, size }: { type: string; zone: string; size: InstanceSize },
  ): Promise<void> {
    const name = `ip-${randomBytes(5).toString("hex")}`;
    const labels = { ...own, [OCM_POOL_LABEL]: id };
    const diskGiB = root_volume?.aws?.size ?? aws_node_pool?.root_volume?.size ?? 300;
    if (!client) {
      await this.#kubelets.join({
        ...size,
        name,
        taints,
        diskGiB,
        labels: { ...labels, ...cloudLabels(type, REGION, zone) },
      });
      return;
    }
    this.#cloud.sizes.set(type, size);
    const instance = { type, zone, diskGiB, spot: Boolean(aws?.spot_market_options) };
    const value = { kind: PROVIDERS.aws.kind, ...PROVIDERS.aws.write(instance, size) };
    await client.create(Machines, {
      metadata: { name, namespace: MACHINE_API_NAMESPACE, labels: { [OCM_POOL_LABEL]: id } },
      spec: { metadata: { labels }, taints, providerSpec: { value } },
    });
  }
}
