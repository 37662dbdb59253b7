// The HTTP half of the OCM stand-in: Red Hat's token service and the cluster API, on one port.
import { randomUUID } from "node:crypto";
import { createServer, type IncomingMessage, type Server } from "node:http";
import { text } from "node:stream/consumers";
import type { Taint } from "../../../api/core.js";
import type { StringMap } from "../../../kube/objects.js";
import { isRecord, tryParseJson } from "../../../support/json.js";
import { MiB } from "../../../support/streams.js";
import { REGION } from "../cluster-config.js";
import { INSTANCE_TYPES } from "../machine-sets.js";

export interface OcmPool {
  id: string;
  replicas: number;
  labels?: StringMap;
  taints?: Taint[];
  instance_type?: string;
  availability_zones?: string[];
  aws_node_pool?: { instance_type: string; root_volume?: { size: number } };
  availability_zone?: string;
  aws?: { spot_market_options?: object };
  root_volume?: { aws?: { size: number } };
  subnet?: string;
  status?: { message: string } | undefined;
}

export interface OcmFault {
  readonly method: string;
  readonly status: number;
  /** Default 1. */
  times?: number;
  /** The request takes effect, and only its reply is wrong. */
  readonly afterEffect?: boolean;
}

type Reply = readonly [status: number, body?: object];

export const OCM_TOKEN = "sandbox-offline-token";
const OCM_CLIENT = { client_id: "sandbox", client_secret: "sandbox-client-secret" };
const CLUSTER_ID = "2sandbox0cluster0id";

export class OcmServer {
  readonly http: Server = createServer((request, response) => {
    void this.#answer(request).then(
      ([status, body]) => response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body)),
      () => response.destroy(),
    );
  });
  readonly pools = new Map<string, OcmPool>();
  readonly sizes = new Map(Object.entries(INSTANCE_TYPES));
  /** `METHOD path` of every request so far. */
  readonly requests: string[] = [];
  /** Each is used up by the next matching requests to the API. */
  readonly faults: OcmFault[] = [];
  readonly accessTokens = new Set<string>();
  /** A hosted control plane has node pools, and no machine pools. */
  hosted = false;
  /** Whether it runs in the customer's own cloud account. Only such a cluster may have the types with GPUs. */
  ccs = true;
  multiAz = true;
  readonly #externalId: string;
  readonly #onChange: () => void;

  constructor(externalId: string, onChange: () => void) {
    this.#externalId = externalId;
    this.#onChange = onChange;
  }

  get zones(): string[] {
    return (this.multiAz ? ["a", "b", "c"] : ["a"]).map((letter) => REGION + letter);
  }

  async #answer(request: IncomingMessage): Promise<Reply> {
    const { method = "", headers } = request;
    const url = new URL(request.url ?? "", "http://ocm");
    const body = await text(request);
    this.requests.push(`${method} ${url.pathname}`);
    if (url.pathname === "/token") return this.#logIn(new URLSearchParams(body), headers.authorization);
    if (!this.accessTokens.has(headers.authorization?.replace(/^Bearer /, "") ?? ""))
      return refusal(401, "Bearer token is expired");

    const fault = this.faults.find((one) => one.method === method && (one.times ?? 1) > 0);
    if (fault) fault.times = (fault.times ?? 1) - 1;
    const reply = fault && !fault.afterEffect ? undefined : this.#route(method, url, tryParseJson(body));
    if (reply && method !== "GET") this.#onChange();
    return fault || !reply ? refusal(fault?.status ?? 500, "An injected fault") : reply;
  }

  #logIn(form: URLSearchParams, authorization: string | undefined): Reply {
    const basic = `Basic ${Buffer.from(`${OCM_CLIENT.client_id}:${OCM_CLIENT.client_secret}`).toString("base64")}`;
    const known =
      form.get("grant_type") === "client_credentials"
        ? authorization === basic
        : form.get("client_id") === "cloud-services" && form.get("refresh_token") === OCM_TOKEN;
    if (!known)
      return [400, { error: "invalid_grant", error_description: `Invalid token ${form.get("refresh_token")}` }];
    const token = `access-${randomUUID()}`;
    this.accessTokens.add(token);
    return [200, { access_token: token, expires_in: 900, token_type: "Bearer" }];
  }

  #route(method: string, { pathname, searchParams }: URL, body: unknown): Reply {
    const [root, id, collection, poolId] = pathname.replace("/api/clusters_mgmt/v1/", "").split("/");
    const provider = { cloud_provider: { id: "aws" } };
    const cluster = {
      id: CLUSTER_ID,
      hypershift: { enabled: this.hosted },
      ccs: { enabled: this.ccs },
      region: { id: REGION },
      multi_az: this.multiAz,
      nodes: { availability_zones: this.zones },
      ...provider,
    };
    if (root === "machine_types") {
      const types = [...this.sizes].map(([type, { cpu, memoryMb, gpus, arch = "amd64" }]) => {
        const category = gpus > 0 ? "accelerated_computing" : "general_purpose";
        return {
          id: type,
          // No other field holds the number of GPUs.
          name: `${type} - ${gpus > 0 ? `Accelerated Computing (${gpus} GPU${gpus > 1 ? "s" : ""})` : "General Purpose"}`,
          category,
          architecture: arch,
          ccs_only: gpus > 0,
          cpu: { value: cpu, unit: "vCPU" },
          memory: { value: memoryMb * MiB, unit: "B" },
          ...provider,
        };
      });
      return page(types, searchParams);
    }
    if (root === "clusters" && !id) {
      return page(searchParams.get("search") === `external_id = '${this.#externalId}'` ? [cluster] : [], searchParams);
    }
    if (root !== "clusters" || id !== CLUSTER_ID) return refusal(404, "Not found");
    if (!collection) return [200, cluster];
    if (collection !== (this.hosted ? "node_pools" : "machine_pools"))
      return refusal(400, `This cluster has no ${collection}`);
    if (!poolId) return method === "POST" ? this.#create(body) : page([...this.pools.values()], searchParams);

    const pool = this.pools.get(poolId);
    if (!pool) return refusal(404, `Pool '${poolId}' not found`);
    if (method === "PATCH" && isRecord(body)) pool.replicas = Number(body.replicas ?? pool.replicas);
    if (method !== "DELETE") return [200, pool];
    this.pools.delete(poolId);
    return [204];
  }

  #create(body: unknown): Reply {
    const pool = (isRecord(body) ? body : {}) as unknown as OcmPool;
    const type = this.hosted ? pool.aws_node_pool?.instance_type : pool.instance_type;
    const longest = this.hosted ? 15 : 30;
    if (!/^[a-z]([-a-z0-9]*[a-z0-9])?$/.test(pool.id ?? "") || pool.id.length > longest) {
      return refusal(400, `The id must be a DNS label of at most ${longest} characters`);
    }
    if (this.pools.has(pool.id)) return refusal(400, `Pool '${pool.id}' already exists`);
    const size = this.sizes.get(type ?? "");
    if (!size) return refusal(400, `Machine type '${type}' is not supported`);
    if (size.gpus > 0 && !this.ccs) return refusal(400, `Machine type '${type}' is only supported on CCS clusters`);
    if (pool.availability_zones && (this.hosted || !this.multiAz)) {
      return refusal(400, "Availability zones can only be set on the machine pools of a multi-AZ cluster");
    }
    const unknown = pool.availability_zones?.find((zone) => !this.zones.includes(zone));
    if (unknown) return refusal(400, `Availability zone '${unknown}' is not one of the cluster's`);
    if (this.hosted && !pool.subnet) return refusal(400, "A subnet is required");
    if (!this.hosted && this.multiAz && pool.availability_zones?.length !== 1 && pool.replicas % 3 !== 0) {
      return refusal(400, "Multi AZ clusters require that the number of replicas be a multiple of 3");
    }
    this.pools.set(pool.id, pool);
    return [201, pool];
  }
}

function page(all: readonly object[], query: URLSearchParams): Reply {
  const [number, size] = [Number(query.get("page") ?? 1), Math.min(100, Number(query.get("size") ?? 100))];
  const items = all.slice((number - 1) * size, number * size);
  return [200, { page: number, size: items.length, total: all.length, items }];
}

function refusal(status: number, reason: string): Reply {
  return [
    status,
    { kind: "Error", id: String(status), code: `CLUSTERS-MGMT-${status}`, reason, operation_id: randomUUID() },
  ];
}
