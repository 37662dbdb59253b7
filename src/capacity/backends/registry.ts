import { ClusterMachines, MachineDeployments } from "../../api/cluster-api.js";
import { type Secret, secretValue } from "../../api/core.js";
import { type GrantSpec, POOL_LABEL } from "../../api/machine-grant.js";
import { ClusterVersions } from "../../api/openshift.js";
import { KubeClient } from "../../kube/client.js";
import type { KubeObject, Stored } from "../../kube/objects.js";
import { reflect } from "../../kube/reflector.js";
import type { Context, PartEnvironment } from "../../runtime/index.js";
import { whenAborted } from "../../support/async.js";
import { SlipwayError } from "../../support/errors.js";
import { digest } from "../../support/json.js";
import { INSTASCALE_NAMESPACE, OcmSecrets, SECRET_NAME } from "../instascale.js";
import type { CapacitySettings } from "../settings.js";
import { MachineDeploymentView, MachineSetView, NodeView, nodesByPool } from "../views.js";
import type { Backend } from "./backend.js";
import { clusterApi, machineApi, type ScalableSet } from "./dialects.js";
import { type OcmCluster, ocmBackend } from "./ocm.js";
import { OcmClient } from "./ocm-client.js";
import { setBackend } from "./set-backend.js";

/** How long an answer from OCM or a management cluster is reused, and how long a failure to get it. */
export const CATALOG_MS = 5 * 60_000;
export const CATALOG_RETRY_MS = 5000;

type Warn = (reason: string, message: string) => void;

/** Chooses the backend for new grants, finds that of existing ones, and keeps the connections to both. */
export class Backends {
  readonly #environment: PartEnvironment<CapacitySettings>;
  readonly #remembered = new Map<string, { value: Promise<unknown>; until: number }>();
  readonly #turns = new Map<string, Promise<unknown>>();
  readonly #followed = new Set<string>();
  #ocm: { account: string; client: OcmClient } | undefined;
  #listener: { signal: AbortSignal; onChange: (set: string | undefined) => void } | undefined;

  constructor(environment: PartEnvironment<CapacitySettings>) {
    this.#environment = environment;
  }

  /** Undefined if the cluster has no way to get machines. */
  async current(context: Context): Promise<Backend | undefined> {
    const { backend: chosen, clusterApi: capi } = this.#environment.settings();
    const { cache } = context;
    if (chosen === "ocm" || (chosen === "auto" && this.#secret(context))) {
      return this.of(await this.#ocmIdentity(context), context);
    }
    if (chosen === "cluster-api" || chosen === "auto") {
      const backend = await this.of({ type: "ClusterAPI", kubeconfig: capi.kubeconfig }, context);
      if (capi.kubeconfig || (await backend.offers()).length > 0) return backend;
      if (chosen === "cluster-api") return cache.serves(MachineDeployments) ? backend : undefined;
    }
    return cache.serves(MachineSetView) ? this.of({ type: "MachineAPI" }, context) : undefined;
  }

  async of(identity: GrantSpec["backend"], context: Context, warn: Warn = () => {}): Promise<Backend> {
    const { cache, client: local, signal } = context;
    const shared = { local, warn, client: local, exclusively: this.#exclusively };
    if (identity.type === "MachineAPI") {
      return setBackend({ ...shared, dialect: machineApi, sets: async () => cache.list(MachineSetView) });
    }
    if (identity.type === "ClusterAPI") {
      const { kubeconfig } = identity;
      const { namespace, clusterName } = this.#environment.settings().clusterApi;
      const client = kubeconfig ? (await this.#management(kubeconfig)).with({ signal }) : local;
      const sets = async (): Promise<Array<Stored<ScalableSet>>> => {
        const all = kubeconfig
          ? await this.#remember(`sets ${kubeconfig} ${namespace}`, () =>
              client.list(MachineDeployments, { namespace }),
            )
          : cache.list(MachineDeploymentView, namespace);
        return all.filter(({ spec }) => spec.clusterName === (clusterName ?? spec.clusterName));
      };
      return setBackend({ ...shared, dialect: clusterApi, client, kubeconfig, sets });
    }
    const nodesWith = (key: string, value: string): string[] =>
      (key === POOL_LABEL ? cache.lookup(nodesByPool, value) : cache.list(NodeView))
        .filter(({ metadata }) => metadata.labels?.[key] === value)
        .map(({ metadata }) => metadata.name);
    const ocm = this.#ocmClient(context);
    // Another account may be offered other types.
    const account = this.#ocm?.account;
    const remember = <T>(key: string, load: () => Promise<T>): Promise<T> => this.#remember(`${account} ${key}`, load);
    return ocmBackend({ ocm, identity, signal, nodesWith, remember });
  }

  /** Until `signal` aborts, tells of changes to sets and Machines in the management clusters that grants use. */
  async listen(signal: AbortSignal, onChange: (set: string | undefined) => void): Promise<void> {
    this.#listener = { signal, onChange };
    this.#followed.clear();
    await whenAborted(signal);
  }

  /** Makes sure that `listen` hears of this namespace of a management cluster. */
  async follow(kubeconfig: string, namespace: string | undefined): Promise<void> {
    const client = await this.#management(kubeconfig);
    const listener = this.#listener;
    if (!listener || this.#followed.has(`${kubeconfig} ${namespace}`)) return;
    this.#followed.add(`${kubeconfig} ${namespace}`);
    const relay = async (kind: typeof MachineDeployments | typeof ClusterMachines): Promise<void> => {
      for await (const step of reflect<KubeObject>(client.with({ signal: listener.signal }), kind, { namespace })) {
        if (step.type === "LISTED") listener.onChange(undefined);
        if (!("object" in step) || step.type === "BOOKMARK") continue;
        if (kind === MachineDeployments) this.#remembered.delete(`sets ${kubeconfig} ${namespace}`);
        listener.onChange(kind === MachineDeployments ? step.object.metadata.name : clusterApi.setOf(step.object));
      }
    };
    void Promise.allSettled([relay(MachineDeployments), relay(ClusterMachines)]);
  }

  #management(kubeconfig: string): Promise<KubeClient> {
    return this.#remember(`client ${kubeconfig}`, () => KubeClient.connect({ kubeconfig }), Number.POSITIVE_INFINITY);
  }

  /** Only an admin's namespaces count, or a tenant's Secret could redirect every purchase. */
  #secret({ cache }: Context): Secret | undefined {
    const { secretNamespace } = this.#environment.settings().ocm;
    const namespaces = secretNamespace ? [secretNamespace] : [this.#environment.namespace, INSTASCALE_NAMESPACE];
    return namespaces.map((namespace) => cache.get(OcmSecrets, { name: SECRET_NAME, namespace })).find(Boolean);
  }

  #ocmClient(context: Context): OcmClient {
    const { url, tokenUrl } = this.#environment.settings().ocm;
    const secret = this.#secret(context);
    const [token, clientId, clientSecret] = ["token", "client_id", "client_secret"].map(
      (key) => secretValue(secret, key)?.trim() || undefined,
    );
    if (!token && !(clientId && clientSecret)) {
      throw new SlipwayError(`OCM needs the Secret ${SECRET_NAME}, with the key token, or client_id and client_secret`);
    }
    const account = { url, tokenUrl, token, clientId: clientSecret && clientId, clientSecret };
    if (this.#ocm?.account !== digest(account))
      this.#ocm = { account: digest(account), client: new OcmClient(account) };
    return this.#ocm.client;
  }

  #ocmIdentity(context: Context): Promise<GrantSpec["backend"]> {
    const ocm = this.#ocmClient(context);
    const load = async (): Promise<GrantSpec["backend"]> => {
      const { clusterID } = (await context.client.get(ClusterVersions, { name: "version" })).spec;
      const [cluster] = await ocm.list<OcmCluster>("/clusters", context.signal, `external_id = '${clusterID}'`);
      if (!cluster) throw new SlipwayError(`the OCM account has no cluster with the external id ${clusterID}`);
      return { type: cluster.hypershift?.enabled ? "OCMNodePool" : "OCMMachinePool", clusterId: cluster.id };
    };
    return this.#remember(`cluster ${this.#ocm?.account}`, load, Number.POSITIVE_INFINITY);
  }

  readonly #remember = <T>(key: string, load: () => Promise<T>, ms: number = CATALOG_MS): Promise<T> => {
    const known = this.#remembered.get(key);
    if (known && Date.now() < known.until) return known.value as Promise<T>;
    const entry = { value: load(), until: Date.now() + ms };
    entry.value.catch(() => {
      entry.until = Date.now() + CATALOG_RETRY_MS;
    });
    this.#remembered.set(key, entry);
    return entry.value;
  };

  readonly #exclusively = <T>(key: string, work: () => Promise<T>): Promise<T> => {
    const turn = (this.#turns.get(key) ?? Promise.resolve()).then(work, work);
    this.#turns.set(key, turn);
    return turn;
  };
}
