// OpenShift Cluster Manager, which owns the MachineSets of ROSA and OpenShift Dedicated.
import * as z from "zod";
import { type Secret, Secrets, secretValue } from "../../../api/core.js";
import { type ClaimSpec, claimNameOf, MachineClaims } from "../../../api/machine-claim.js";
import type { OwnerRef } from "../../../api/machine-grant.js";
import { ClusterVersions } from "../../../api/openshift.js";
import { allow } from "../../../api/rbac.js";
import { type Context, type PartEnvironment, type Trigger, view, watch } from "../../../runtime/index.js";
import { SlipwayError } from "../../../support/errors.js";
import { digest } from "../../../support/json.js";
import { ReplyCache } from "../../../support/reply-cache.js";
import { privateUrl, section } from "../../../support/schema.js";
import { INSTASCALE_NAMESPACE } from "../../instascale.js";
import { NodeView } from "../../views.js";
import type { Backend, BackendDefinition, Claim, Fleet, Goal, Leftover, Source } from "../backend.js";
import { REMOTE_CATALOG, REMOTE_FACT } from "../backend.js";
import { loadSources, MACHINE_POOLS, NODE_POOLS, type OcmCluster, type OcmPool, poolsPath } from "./catalog.js";
import { OcmClient } from "./client.js";
import { resizePool } from "./pools.js";

const SECRET_NAME = "instascale-ocm-secret";

const url = privateUrl();
const schema = section({
  url: url.default("https://api.openshift.com"),
  tokenUrl: url.default("https://sso.redhat.com/auth/realms/redhat-external/protocol/openid-connect/token"),
  secretNamespace: z.string().optional(),
});
type Settings = z.output<typeof schema>;

const OcmSecrets = view(Secrets, { fields: [{ path: "metadata.name", is: SECRET_NAME }] });

/** Reconciles a pool's claim when a Node joins or leaves. Other changes to a Node do not affect it. */
const nodeJoinsOrLeaves: Trigger = {
  view: NodeView,
  keys(before, after, cache): string[] {
    const [was, is] = [before, after].map((node) =>
      claimNameOf((node as { labels?: Record<string, string> } | undefined)?.labels),
    );
    const names = was === is ? [] : [was, is].flatMap((name) => name ?? []);
    return names.filter((name) => cache.get(MachineClaims, name)?.spec.offer.removable === false);
  },
};

export const ocm: BackendDefinition<Settings> = {
  name: "ocm",
  types: [MACHINE_POOLS, NODE_POOLS],
  supersedes: "machine-api",
  settings: { key: "ocm", schema },
  rules: [
    allow(["get"], ClusterVersions, { names: ["version"] }),
    allow(["list", "watch"], Secrets, { names: [SECRET_NAME] }),
  ],
  sourceViews: [OcmSecrets],
  claimTriggers: [watch(OcmSecrets, (_, cache) => cache.list(MachineClaims)), nodeJoinsOrLeaves],
  create: (environment) => new Ocm(environment),
};

class Ocm implements Backend {
  readonly #environment: PartEnvironment<Settings>;
  /**
   * Another account may see another cluster and other types, so the cached replies are dropped when the account
   * changes.
   */
  #session: { account: string; client: OcmClient; replies: ReplyCache } | undefined;

  constructor(environment: PartEnvironment<Settings>) {
    this.#environment = environment;
  }

  async sources(context: Context, { required }: { required: boolean }): Promise<Source[] | undefined> {
    if (!required && !this.#secret(context)) return undefined;
    const { client, replies } = this.#connect(context);
    const backend = await this.#identity(context);
    return replies.get("sources", () => loadSources(client, backend, context.signal), REMOTE_CATALOG);
  }

  resize(claim: Claim, goal: Goal, context: Context): Promise<Fleet> {
    return resizePool(this.#connect(context).client, claim, goal, context);
  }

  async leftovers(_owner: OwnerRef, labels: readonly string[], context: Context): Promise<Leftover[]> {
    const backend = await this.#identity(context);
    return (await this.#connect(context).client.list<OcmPool>(poolsPath(backend), context.signal))
      .filter((pool) => !claimNameOf(pool.labels) && labels.some((key) => pool.labels?.[key] === key))
      .map(({ id: set, replicas: count = 0, subnet: source = "", instance_type, aws_node_pool }) => {
        return {
          backend,
          set,
          count,
          source,
          removable: false,
          type: instance_type ?? aws_node_pool?.instance_type ?? "unknown",
        };
      });
  }

  /** The Secret is read only from an admin's namespaces. Otherwise a tenant's Secret could redirect every purchase. */
  #secret({ cache }: Context): Secret | undefined {
    const { secretNamespace } = this.#environment.settings();
    const namespaces = secretNamespace ? [secretNamespace] : [this.#environment.namespace, INSTASCALE_NAMESPACE];
    return namespaces.map((namespace) => cache.get(OcmSecrets, { name: SECRET_NAME, namespace })).find(Boolean);
  }

  #connect(context: Context): { client: OcmClient; replies: ReplyCache } {
    const { url, tokenUrl } = this.#environment.settings();
    const secret = this.#secret(context);
    const [token, clientId, clientSecret] = ["token", "client_id", "client_secret"].map(
      (key) => secretValue(secret, key)?.trim() || undefined,
    );
    if (!token && !(clientId && clientSecret)) {
      throw new SlipwayError(`OCM needs the Secret ${SECRET_NAME}, with the key token, or client_id and client_secret`);
    }
    const account = { url, tokenUrl, token, clientId: clientSecret && clientId, clientSecret };
    if (this.#session?.account !== digest(account)) {
      this.#session = { account: digest(account), client: new OcmClient(account), replies: new ReplyCache() };
    }
    return this.#session;
  }

  #identity(context: Context): Promise<ClaimSpec["backend"]> {
    const { client, replies } = this.#connect(context);
    const load = async (): Promise<ClaimSpec["backend"]> => {
      const { clusterID } = (await context.client.get(ClusterVersions, { name: "version" })).spec;
      const [cluster] = await client.list<OcmCluster>("/clusters", context.signal, {
        search: `external_id = '${clusterID}'`,
      });
      if (!cluster) throw new SlipwayError(`the OCM account has no cluster with the external id ${clusterID}`);
      return { type: cluster.hypershift?.enabled ? NODE_POOLS : MACHINE_POOLS, location: cluster.id };
    };
    return replies.get("cluster", load, REMOTE_FACT);
  }
}
