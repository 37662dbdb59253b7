import { randomBytes } from "node:crypto";
import { Namespaces, Nodes, Secrets, secretData } from "../../../api/core.js";
import { isDeleting, type StringMap } from "../../../kube/objects.js";
import { type Context, type Controller, defineLoop, view } from "../../../runtime/index.js";
import type { JsonObject } from "../../../support/json.js";
import { listen, shutDown } from "../../../support/server.js";
import { LOOPBACK } from "../../ports.js";
import type { Kubelets } from "../kubelets.js";
import type { StandIn, StandInEnvironment } from "../stand-in.js";
import { OCM_TOKEN, OcmServer } from "./server.js";

/** Label on the Nodes that this stand-in makes: the id of their pool. */
export const OCM_POOL_LABEL = "sandbox.slipway.dev/ocm-pool";
const SECRET = { name: "instascale-ocm-secret", namespace: "instascale-system" };
const PoolNodes = view(Nodes, { labels: { matchExpressions: [{ key: OCM_POOL_LABEL, operator: "Exists" }] } });

/** Stands in for OpenShift Cluster Manager and the machines of its pools. Only `--platform hypershift` starts connected. */
export class Ocm implements StandIn {
  readonly server: OcmServer;
  readonly #soldOut = new Set<string>();
  readonly #environment: StandInEnvironment;
  readonly #kubelets: Kubelets;
  #url = "";

  constructor(environment: StandInEnvironment, kubelets: Kubelets, externalId: string) {
    this.#environment = environment;
    this.#kubelets = kubelets;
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
  }

  async start(): Promise<void> {
    const { http } = this.server;
    this.#url = `http://${LOOPBACK}:${await listen(http, { host: LOOPBACK, port: 0 }, "the OCM stand-in")}`;
    this.#environment.teardown.add(() => shutDown(http));
    if (this.#environment.platform === "hypershift") await this.connect({ hosted: true });
  }

  operatorSettings(): JsonObject {
    // OCM does not say how many GPUs a type has.
    const sizes = [...this.server.sizes].map(([type, { cpu, memoryMb, gpus }]) => [
      type,
      { cpu, memory: `${memoryMb}Mi`, gpus },
    ]);
    const machineTypes = this.#environment.platform === "hypershift" ? Object.fromEntries(sizes) : {};
    return { capacity: { machineTypes, ocm: { url: this.#url, tokenUrl: `${this.#url}/token` } } };
  }

  controllers(): Controller[] {
    return [defineLoop({ name: "ocm-pools", watches: [PoolNodes], run: (context) => this.#fill(context) })];
  }

  async #fill({ client }: Context): Promise<void> {
    const { pools, sizes } = this.server;
    const nodes = (await client.list(Nodes, { labelSelector: OCM_POOL_LABEL })).filter((node) => !isDeleting(node));
    const counts = new Map<string, number>();
    for (const node of nodes) {
      const id = node.metadata.labels?.[OCM_POOL_LABEL] ?? "";
      const count = counts.get(id) ?? 0;
      if (count < (pools.get(id)?.replicas ?? 0)) counts.set(id, count + 1);
      else await client.delete(Nodes, node);
    }
    for (const pool of [...pools.values()]) {
      const type = pool.instance_type ?? pool.aws_node_pool?.instance_type ?? "";
      const size = this.#soldOut.has(type) ? undefined : sizes.get(type);
      pool.status =
        size || !this.server.hosted ? undefined : { message: `InsufficientInstanceCapacity: no ${type} capacity` };
      const labels = { ...pool.labels, [OCM_POOL_LABEL]: pool.id, "node.kubernetes.io/instance-type": type };
      for (let count = counts.get(pool.id) ?? 0; size && count < pool.replicas && pools.has(pool.id); count++) {
        await this.#kubelets.addNode({
          ...size,
          labels,
          taints: pool.taints,
          name: `ip-${randomBytes(5).toString("hex")}`,
        });
      }
    }
  }
}
