import { ServiceMeshControlPlanes, ServiceMeshMembers } from "../../../api/service-mesh.js";
import { keyOf } from "../../../kube/objects.js";
import { valueAt } from "../../../support/json.js";
import { idAt } from "../../apply/cluster.js";
import type { MeshOperator } from "../mesh.js";
import { create, insert, type Step, set } from "../steps.js";

const OFF = { enabled: false };

export const serviceMesh2: MeshOperator = {
  controlPlanes: ServiceMeshControlPlanes,

  minimalControlPlane({ controlPlane: { name, namespace } }): Step[] {
    const spec = { tracing: { type: "None" }, addons: { prometheus: OFF, grafana: OFF, kiali: OFF } };
    return [create(ServiceMeshControlPlanes, { metadata: { name, namespace }, spec }, "leave")];
  },

  async whyNotReady({ controlPlane, reader }): Promise<string | undefined> {
    const subject = `ServiceMeshControlPlane ${keyOf(controlPlane)}`;
    const live = await reader.find(ServiceMeshControlPlanes, controlPlane);
    if (!live) return `${subject} to exist`;
    const { ready, pending, unready } = live.status?.readiness?.components ?? {};
    const awaited = [...(pending ?? []), ...(unready ?? [])];
    if (awaited.length > 0) return `${awaited.toSorted().join(", ")} of ${subject}`;
    return ready?.length ? undefined : `${subject} to report its components`;
  },

  async ingressGateway({ controlPlane }, mount): Promise<Step[]> {
    const spec = { proxy: { injection: { autoInject: false } }, gateways: { openshiftRoute: OFF } };
    const settings = set(ServiceMeshControlPlanes, controlPlane, { spec });
    if (!mount) return [settings];
    const { secretName, mountPath } = mount;
    const entry = {
      volume: { secret: { secretName, optional: true } },
      volumeMount: { name: secretName, mountPath, readOnly: true },
    };
    const target = idAt(ServiceMeshControlPlanes, controlPlane);
    return [settings, insert(target, ["spec", "gateways", "ingress", "volumes"], entry, ["volumeMount", "name"])];
  },

  // Only the mesh operator may write the member roll. The control plane's own namespace is always in the mesh.
  async join({ controlPlane: { name, namespace } }, member): Promise<Step[]> {
    const spec = { controlPlaneRef: { name, namespace } };
    const metadata = { name: "default", namespace: member };
    return member === namespace ? [] : [create(ServiceMeshMembers, { metadata, spec })];
  },

  async addProvider({ controlPlane, reader }, provider): Promise<Step[]> {
    // Istio reads only one of the two lists of providers. We use this one only if it exists, since creating it would
    // hide others' providers in the older one.
    const supported = ["spec", "meshConfig", "extensionProviders"];
    const preview = ["spec", "techPreview", "meshConfig", "extensionProviders"];
    const live = await reader.find(ServiceMeshControlPlanes, controlPlane);
    const list = Array.isArray(valueAt(live, supported)) ? supported : preview;
    return [insert(idAt(ServiceMeshControlPlanes, controlPlane), list, provider)];
  },
};
