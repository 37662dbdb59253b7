// A MachineDeployment refers to templates, and health checks select its Machines. A copy of it needs its own copies of
// some of these.
import { type MachineHealthCheck, MachineHealthChecks } from "../../../api/cluster-api.js";
import type { Taint } from "../../../api/core.js";
import { CLAIM_LABEL, UNASSIGNED_TAINT } from "../../../api/machine-claim.js";
import type { KubeClient } from "../../../kube/client.js";
import { resolveKind } from "../../../kube/discovery.js";
import { ifVisible, isAlreadyExists } from "../../../kube/errors.js";
import type { Kind } from "../../../kube/kind.js";
import { fitName } from "../../../kube/names.js";
import type { KubeObject, Stored } from "../../../kube/objects.js";
import { matchesSelector, withLabels } from "../../../kube/selector.js";
import { isRecord, type JsonObject, tryParseJson, valueAt } from "../../../support/json.js";
import type { Dialect, ScalableSet } from "../sets/dialect.js";
import { inherited } from "../sets/duplicate.js";

export interface TemplateRef {
  readonly apiGroup: string;
  readonly kind: string;
  readonly name: string;
}

export type Template = KubeObject & { spec?: JsonObject; status?: JsonObject };

interface MachineSpec {
  infrastructureRef?: TemplateRef;
  bootstrap?: { configRef?: TemplateRef };
  taints?: Taint[];
}

export const DEPLOYMENT_LABEL = "cluster.x-k8s.io/deployment-name";
/** Annotation on a copy: an `Origin` as JSON. */
const ORIGIN_ANNOTATION = "slipway.dev/copied-from";
const KUBEADM = "KubeadmConfigTemplate";

interface Origin {
  /** The templates that the copy has its own copies of. Each of those has the copy's name. */
  readonly templates: readonly TemplateRef[];
  /** The labels of the source's Machines, by which its health checks select them. */
  readonly labels: Record<string, string>;
}

export function infrastructureRefOf({ spec }: ScalableSet): TemplateRef | undefined {
  return (spec.template.spec as MachineSpec | undefined)?.infrastructureRef;
}

/** Undefined if the template, or its whole kind, is not there or not ours to read. */
export async function readTemplate(
  client: KubeClient,
  ref: TemplateRef,
  namespace: string | undefined,
): Promise<Template | undefined> {
  const kind = await kindOf(client, ref);
  return kind && ifVisible(client.get(kind, { name: ref.name, namespace }));
}

async function kindOf(client: KubeClient, { apiGroup, kind }: TemplateRef): Promise<Kind<Template> | undefined> {
  const path = `/apis/${encodeURIComponent(apiGroup)}`;
  const group = await ifVisible(
    client.request<{ preferredVersion: { groupVersion: string } }>({ method: "GET", path }),
  );
  return group && ifVisible(resolveKind(client, { apiVersion: group.preferredVersion.groupVersion, kind }));
}

export const companions: NonNullable<Dialect["companions"]> = {
  variants(copy, source): ScalableSet[] {
    const { name } = copy.metadata;
    const spec = structuredClone(copy.spec.template.spec ?? {}) as MachineSpec;
    // Some templates must be copied: a ClusterClass deletes its own when it rotates them, and kubeadm's has to register
    // the Node with our taint.
    const rotates = "topology.cluster.x-k8s.io/owned" in (source.metadata.labels ?? {});
    const own = [spec.infrastructureRef, spec.bootstrap?.configRef].flatMap((ref) =>
      ref && (rotates || ref.kind === KUBEADM) ? ref : [],
    );
    const origin: Origin = { templates: structuredClone(own), labels: source.spec.template.metadata?.labels ?? {} };
    for (const ref of own) Object.assign(ref, { name });
    const metadata = {
      ...copy.metadata,
      annotations: { ...copy.metadata.annotations, [ORIGIN_ANNOTATION]: JSON.stringify(origin) },
    };
    const taints = [...(spec.taints ?? []), { ...UNASSIGNED_TAINT, propagation: "OnInitialization" }];
    // The field `taints` is refused unless the feature gate MachineTaintPropagation is on.
    return [{ ...spec, taints }, spec].map((one) => ({
      metadata,
      spec: { ...copy.spec, template: { ...copy.spec.template, spec: one } },
    }));
  },

  async create(client, copy): Promise<void> {
    const { name, namespace, labels: { [CLAIM_LABEL]: claim = "" } = {} } = copy.metadata;
    const { templates, labels } = originOf(copy);
    const createOnce = <T extends KubeObject>(kind: Kind<T>, object: T): Promise<unknown> =>
      client
        .create(kind, object)
        .catch((error: unknown) => (isAlreadyExists(error) ? undefined : Promise.reject(error)));
    for (const ref of templates) {
      const kind = await kindOf(client, ref);
      if (!kind || (await client.find(kind, { name, namespace }))) continue;
      const { metadata, spec } = await client.get(kind, { name: ref.name, namespace });
      const own = { name, namespace, labels: { ...inherited(metadata.labels), [CLAIM_LABEL]: claim } };
      await createOnce(kind, { metadata: own, spec: ref.kind === KUBEADM ? withJoinTaint(spec) : spec });
    }
    for (const { metadata, spec } of await healthChecks(client, namespace)) {
      const covers = (these: Record<string, string> | undefined): boolean => matchesSelector(spec.selector, these);
      if (spec.clusterName !== copy.spec.clusterName || !covers(labels) || covers(copy.spec.template.metadata?.labels))
        continue;
      await createOnce(MachineHealthChecks, {
        metadata: { name: fitName(`${metadata.name}-${claim}`, 253), namespace, labels: { [CLAIM_LABEL]: claim } },
        spec: { ...spec, selector: { matchLabels: { [DEPLOYMENT_LABEL]: name } } },
      });
    }
  },

  async remove(client, copy): Promise<void> {
    const { name, namespace, labels: { [CLAIM_LABEL]: claim } = {} } = copy.metadata;
    if (!claim) return;
    for (const ref of originOf(copy).templates) {
      const kind = await kindOf(client, ref);
      const template = kind && (await client.find(kind, { name, namespace }));
      if (kind && template?.metadata.labels?.[CLAIM_LABEL] === claim) await client.delete(kind, template);
    }
    for (const check of await healthChecks(client, namespace, withLabels({ [CLAIM_LABEL]: claim }))) {
      await client.delete(MachineHealthChecks, check);
    }
  },
};

async function healthChecks(
  client: KubeClient,
  namespace: string | undefined,
  labelSelector?: string,
): Promise<Array<Stored<MachineHealthCheck>>> {
  return (await ifVisible(client.list(MachineHealthChecks, { namespace, labelSelector }))) ?? [];
}

function originOf({ metadata }: ScalableSet): Origin {
  const origin = tryParseJson(metadata.annotations?.[ORIGIN_ANNOTATION] ?? "");
  return isRecord(origin) ? (origin as unknown as Origin) : { templates: [], labels: {} };
}

const REGISTRATION = ["template", "spec", "joinConfiguration", "nodeRegistration"];

export function joinTaintsOf(spec: JsonObject | undefined): Taint[] {
  const taints = valueAt(spec, [...REGISTRATION, "taints"]);
  return Array.isArray(taints) ? taints : [];
}

function withJoinTaint(spec: JsonObject = {}): JsonObject {
  const copy = structuredClone(spec);
  const registration = REGISTRATION.reduce((parent, key) => {
    parent[key] ??= {};
    return parent[key] as JsonObject;
  }, copy);
  registration.taints = [...joinTaintsOf(spec), UNASSIGNED_TAINT];
  return copy;
}

export function bootstrapRefOf({ spec }: ScalableSet): TemplateRef | undefined {
  const ref = (spec.template.spec as MachineSpec | undefined)?.bootstrap?.configRef;
  return ref?.kind === KUBEADM ? ref : undefined;
}
