import { Namespaces, Secrets, ServiceAccounts, Services } from "../../../api/core.js";
import { allow, READ, RoleBindings, Roles } from "../../../api/rbac.js";
import { IstioCnis, Istios } from "../../../api/service-mesh.js";
import { Deployments } from "../../../api/workloads.js";
import { findCondition } from "../../../kube/conditions.js";
import { idAt } from "../../apply/cluster.js";
import { isOwnedBy } from "../../apply/ownership.js";
import { INGRESS_GATEWAY, INGRESS_SELECTOR } from "../../names.js";
import { Failure } from "../../outcomes.js";
import type { Mesh, MeshOperator } from "../mesh.js";
import { create, insert, type Step, set } from "../steps.js";

const REVISION_LABEL = "istio.io/rev";
const CNI_NAMESPACE = "istio-cni";
const PROXY = "istio-proxy";

export const sail: MeshOperator = {
  controlPlanes: Istios,

  minimalControlPlane({ controlPlane: { name, namespace }, isOpenShift }): Step[] {
    const cni = [
      create(Namespaces, { metadata: { name: CNI_NAMESPACE } }, "leave"),
      create(IstioCnis, { metadata: { name: "default" }, spec: { namespace: CNI_NAMESPACE } }, "leave"),
    ];
    // As in Service Mesh 2, only a pod that asks gets a sidecar. This holds for the whole mesh, so it is set only on ours.
    const values = { global: { proxy: { autoInject: "disabled" } } };
    return [...(isOpenShift ? cni : []), create(Istios, { metadata: { name }, spec: { namespace, values } }, "leave")];
  },

  async whyNotReady({ controlPlane: { name, namespace }, reader }): Promise<string | undefined> {
    const live = await reader.find(Istios, { name });
    if (!live) return `Istio ${name} to exist`;
    if (live.spec?.namespace !== namespace) {
      throw new Failure("MeshConflict", `Istio ${name} runs in ${live.spec?.namespace}, not in ${namespace}`);
    }
    if (live.status?.observedGeneration !== live.metadata.generation) return `Istio ${name} to be reconciled`;
    const ready = findCondition(live.status?.conditions, "Ready");
    return ready?.status === "True" ? undefined : `Istio ${name} (${ready?.message || "not ready"})`;
  },

  async ingressGateway(mesh, mount): Promise<Step[]> {
    const ref = { name: INGRESS_GATEWAY, namespace: mesh.controlPlane.namespace };
    const live = await mesh.reader.find(Deployments, ref);
    const steps = live && !isOwnedBy(live, mesh.definition) ? [] : gateway(ref, await revisionOf(mesh));
    if (!mount) return steps;
    const { secretName: name, mountPath } = mount;
    const [target, pod] = [idAt(Deployments, ref), ["spec", "template", "spec"]];
    return [
      ...steps,
      insert(target, [...pod, "volumes"], { name, secret: { secretName: name, optional: true } }),
      insert(target, [...pod, "containers", PROXY, "volumeMounts"], { name, mountPath, readOnly: true }),
    ];
  },

  async join(mesh, name): Promise<Step[]> {
    return [set(Namespaces, { name }, { metadata: { labels: { [REVISION_LABEL]: await revisionOf(mesh) } } })];
  },

  async addProvider({ controlPlane: { name } }, provider): Promise<Step[]> {
    return [insert(idAt(Istios, { name }), ["spec", "values", "meshConfig", "extensionProviders"], provider)];
  },
};

async function revisionOf({ controlPlane: { name }, reader }: Mesh): Promise<string> {
  return (await reader.find(Istios, { name }))?.status?.activeRevisionName ?? name;
}

/** Sail deploys no gateway. Istio's injector fills in this one's pod. */
function gateway(metadata: { name: string; namespace: string }, revision: string): Step[] {
  const { name, namespace } = metadata;
  const ports = [
    { name: "http2", port: 80, targetPort: 8080 },
    { name: "https", port: 443, targetPort: 8443 },
  ];
  const template = {
    metadata: {
      labels: { ...INGRESS_SELECTOR, "sidecar.istio.io/inject": "true", [REVISION_LABEL]: revision },
      annotations: { "inject.istio.io/templates": "gateway" },
    },
    spec: { serviceAccountName: name, containers: [{ name: PROXY, image: "auto" }] },
  };
  return [
    create(ServiceAccounts, { metadata }, "leave"),
    // Istio serves a gateway its certificate only if the gateway's account may read Secrets.
    create(Roles, { metadata, rules: [allow(READ, Secrets)] }),
    create(RoleBindings, {
      metadata,
      roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "Role", name },
      subjects: [{ kind: "ServiceAccount", name, namespace }],
    }),
    create(Services, { metadata, spec: { selector: INGRESS_SELECTOR, ports } }, "leave"),
    create(Deployments, { metadata, spec: { selector: { matchLabels: INGRESS_SELECTOR }, template } }, "leave"),
  ];
}
