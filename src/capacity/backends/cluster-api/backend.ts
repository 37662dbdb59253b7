// Cluster API's MachineDeployments, in this cluster or in a management cluster.
import * as z from "zod";
import {
  ClusterMachines,
  type MachineDeployment,
  MachineDeployments,
  MachineHealthChecks,
} from "../../../api/cluster-api.js";
import { ARCH_LABEL, OS_LABEL, type Taint } from "../../../api/core.js";
import { claimNameOf, MachineClaims } from "../../../api/machine-claim.js";
import { allow, MANAGE, READ } from "../../../api/rbac.js";
import { KubeClient } from "../../../kube/client.js";
import { controllerOf, type KubeObject, refOf, type Stored } from "../../../kube/objects.js";
import { tryParseQuantity } from "../../../kube/quantity.js";
import { reflect } from "../../../kube/reflector.js";
import { type Context, index, view, watch } from "../../../runtime/index.js";
import { whenAborted } from "../../../support/async.js";
import { isRecord, valueAt } from "../../../support/json.js";
import { ReplyCache } from "../../../support/reply-cache.js";
import { looseString, section } from "../../../support/schema.js";
import { claimsBySet } from "../../views.js";
import type {
  Backend,
  BackendDefinition,
  BackendEnvironment,
  Claim,
  Fleet,
  Goal,
  Leftover,
  Source,
} from "../backend.js";
import { REMOTE_CATALOG, REMOTE_FACT } from "../backend.js";
import { setResizer } from "../sets/resizer.js";
import { describeSet, leftoverIn } from "../sets/sources.js";
import { isSpot } from "../sets/spot.js";
import { dialect } from "./dialect.js";
import {
  bootstrapRefOf,
  infrastructureRefOf,
  joinTaintsOf,
  readTemplate,
  type Template,
  type TemplateRef,
} from "./templates.js";

const TYPE = "ClusterAPI";
/** The labels that Cluster API copies from a Machine to its Node. */
const PROPAGATED =
  /^(node-role\.kubernetes\.io|(.+\.)?node-restriction\.kubernetes\.io|(.+\.)?node\.cluster\.x-k8s\.io)\//;

const schema = section({
  kubeconfig: z.string().optional(),
  namespace: z.string().optional(),
  clusterName: looseString().optional(),
})
  .refine(
    ({ kubeconfig, namespace, clusterName }) => !kubeconfig || (namespace && clusterName),
    "a management cluster runs other clusters too, so kubeconfig needs namespace and clusterName",
  )
  .meta({ dependencies: { kubeconfig: ["namespace", "clusterName"] } });
type Settings = z.output<typeof schema>;

const SetView = view(MachineDeployments, {});
const MachineView = view(ClusterMachines, {
  keep: (machine) => ({
    set: dialect.setOf(machine),
    // Nothing reads this. It is kept so that the claim is reconciled when a marked Machine is adopted again.
    isOwned: Boolean(controllerOf(machine)),
    claim: claimNameOf(machine.metadata.labels),
    ...dialect.progressOf(machine),
  }),
});
const machinesBySet = index(MachineView, ({ metadata, set }) => [`${metadata.namespace}/${set}`]);

export const clusterApi: BackendDefinition<Settings> = {
  name: "cluster-api",
  types: [TYPE],
  settings: { key: "clusterApi", schema },
  rules: [
    allow(MANAGE, MachineDeployments),
    allow([...READ, "patch", "delete"], ClusterMachines),
    allow(["list", "create", "delete"], MachineHealthChecks),
    // Each provider names its own kinds of template.
    ...["infrastructure", "bootstrap"].map((role) =>
      allow(["get", "create", "delete"], { group: `${role}.cluster.x-k8s.io`, plural: "*" }),
    ),
  ],
  sourceViews: [SetView, MachineView],
  claimTriggers: [
    watch(SetView, ({ metadata }, cache) => cache.lookup(claimsBySet, metadata.name)),
    watch(MachineView, ({ set = "" }, cache) => cache.lookup(claimsBySet, set)),
  ],
  instanceView: MachineView,
  create: (environment) => new ClusterApi(environment),
};

class ClusterApi implements Backend {
  readonly #settings: () => Settings;
  readonly #sourcesChanged: () => void;
  readonly #replies = new ReplyCache();
  readonly #resize = setResizer(dialect);
  readonly #followed = new Set<string>();
  #listener: Context | undefined;

  constructor({ settings, sourcesChanged }: BackendEnvironment<Settings>) {
    this.#sourcesChanged = sourcesChanged;
    this.#settings = settings;
  }

  async sources(context: Context, { required }: { required: boolean }): Promise<Source[] | undefined> {
    const { kubeconfig } = this.#settings();
    if (!kubeconfig && !context.cache.serves(SetView)) return undefined;
    const client = await this.#clientFor(kubeconfig, context);
    const sources: Source[] = [];
    for (const set of await this.#sets(context)) {
      const common = describeSet(dialect, set);
      if (!common) continue;
      const { namespace } = set.metadata;
      const read = async (ref: TemplateRef | undefined): Promise<Template | undefined> =>
        ref &&
        this.#replies.get(
          JSON.stringify([kubeconfig, namespace, ref]),
          () => readTemplate(client, ref, namespace),
          REMOTE_CATALOG,
        );
      const nodes = kubeconfig
        ? []
        : context.cache.lookup(machinesBySet, common.source).flatMap(({ node }) => node ?? []);
      const templates = {
        infrastructure: await read(infrastructureRefOf(set)),
        bootstrap: await read(bootstrapRefOf(set)),
      };
      sources.push({ ...sourceOf(set, common, templates), backend: { type: TYPE, location: kubeconfig }, nodes });
    }
    return required || kubeconfig || sources.length > 0 ? sources : undefined;
  }

  async resize(claim: Claim, goal: Goal, context: Context): Promise<Fleet> {
    const { backend, offer } = claim.spec;
    if (backend.location) await this.#follow(backend.location, refOf(offer.source).namespace);
    return this.#resize(claim, goal, context, await this.#clientFor(backend.location, context));
  }

  async leftovers(...[owner, , context]: Parameters<NonNullable<Backend["leftovers"]>>): Promise<Leftover[]> {
    const backend = { type: TYPE, location: this.#settings().kubeconfig };
    return (await this.#sets(context)).flatMap((set) => {
      const leftover = leftoverIn(dialect, set, owner);
      return leftover ? { ...leftover, backend } : [];
    });
  }

  async listen(context: Context): Promise<void> {
    this.#listener = context;
    this.#followed.clear();
    await whenAborted(context.signal);
  }

  async #sets(context: Context): Promise<Array<Stored<MachineDeployment>>> {
    const { kubeconfig, namespace, clusterName } = this.#settings();
    const client = await this.#clientFor(kubeconfig, context);
    if (kubeconfig) await this.#follow(kubeconfig, namespace);
    const all = kubeconfig
      ? await this.#replies.get(
          `sets ${kubeconfig} ${namespace}`,
          () => client.list(MachineDeployments, { namespace }),
          REMOTE_CATALOG,
        )
      : context.cache.list(SetView, namespace);
    return all.filter(({ spec }) => spec.clusterName === (clusterName ?? spec.clusterName));
  }

  async #clientFor(kubeconfig: string | undefined, { client, signal }: Context): Promise<KubeClient> {
    if (!kubeconfig) return client;
    const connect = (): Promise<KubeClient> => KubeClient.connect({ kubeconfig });
    return (await this.#replies.get(`client ${kubeconfig}`, connect, REMOTE_FACT)).with({ signal });
  }

  /** Watches a namespace of a management cluster, which the operator's own caches do not cover. */
  async #follow(kubeconfig: string, namespace: string | undefined): Promise<void> {
    const listener = this.#listener;
    const place = `${kubeconfig} ${namespace}`;
    if (!listener) return;
    const client = await this.#clientFor(kubeconfig, listener);
    if (this.#followed.has(place)) return;
    this.#followed.add(place);
    const { cache, enqueue } = listener;
    const relay = async (kind: typeof MachineDeployments | typeof ClusterMachines): Promise<void> => {
      for await (const step of reflect<KubeObject>(client, kind, { namespace })) {
        if (kind === MachineDeployments && step.type !== "BOOKMARK") {
          this.#replies.forget(`sets ${place}`);
          this.#sourcesChanged();
        }
        if (step.type === "LISTED") for (const { metadata } of cache.list(MachineClaims)) enqueue(metadata.name);
        if (!("object" in step) || step.type === "BOOKMARK") continue;
        const set = kind === MachineDeployments ? step.object.metadata.name : dialect.setOf(step.object);
        for (const { metadata } of cache.lookup(claimsBySet, set ?? "")) enqueue(metadata.name);
      }
    };
    void Promise.allSettled([relay(MachineDeployments), relay(ClusterMachines)]);
  }
}

function sourceOf(
  set: MachineDeployment,
  common: Omit<Source, "backend" | "market">,
  { infrastructure, bootstrap }: Record<"infrastructure" | "bootstrap", Template | undefined>,
): Omit<Source, "backend"> {
  const { metadata, spec } = set.spec.template;
  const machine = valueAt(infrastructure, ["spec", "template", "spec"]);
  const reported = (...path: string[]): string => String(valueAt(infrastructure, ["status", ...path]) ?? "");
  const capacity = (name: string): number | undefined => tryParseQuantity(reported("capacity", name));
  const [architecture, os] = [reported("nodeInfo", "architecture"), reported("nodeInfo", "operatingSystem")];
  const diskGiB =
    valueAt(machine, ["rootVolume", "size"]) ??
    valueAt(machine, ["osDisk", "diskSizeGB"]) ??
    valueAt(machine, ["rootDeviceSize"]);
  const { size } = common;
  return {
    ...common,
    zone: typeof spec.failureDomain === "string" ? spec.failureDomain : undefined,
    market: isRecord(machine) && isSpot(machine) ? "spot" : "on-demand",
    size: {
      ...size,
      cpu: size.cpu ?? capacity("cpu"),
      memory: size.memory ?? capacity("memory"),
      gpus: size.gpus ?? capacity("nvidia.com/gpu"),
      disk: size.disk ?? (typeof diskGiB === "number" ? diskGiB * 2 ** 30 : undefined),
    },
    labels: {
      ...Object.fromEntries(Object.entries(metadata?.labels ?? {}).filter(([key]) => PROPAGATED.test(key))),
      ...(architecture && { [ARCH_LABEL]: architecture }),
      ...(os && { [OS_LABEL]: os }),
      ...common.labels,
    },
    taints: [...common.taints, ...((spec.taints as Taint[] | undefined) ?? []), ...joinTaintsOf(bootstrap?.spec)],
  };
}
