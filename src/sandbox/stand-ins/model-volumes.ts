import { PersistentVolumeClaims } from "../../api/core.js";
import { PersistentVolumes } from "../../api/scheduling.js";
import type { Kind } from "../../kube/kind.js";
import type { KubeObject } from "../../kube/objects.js";
import { type Controller, defineController, view } from "../../runtime/index.js";
import type { JsonObject } from "../../support/json.js";
import type { StandIn } from "./stand-in.js";

const BOUND = "pv.kubernetes.io/bind-completed";
const ModelClaims = view(PersistentVolumeClaims, { labels: { matchLabels: { "slipway.dev/nim-deployed": "true" } } });

/** Stands in for a storage provisioner, for the claims of NIM models alone. The scheduler places no pod on an unbound claim. */
export class ModelVolumes implements StandIn {
  readonly crds = [];

  controllers(): Controller[] {
    const provisioner = defineController(ModelClaims, {
      name: "model-volumes",
      async reconcile(claim, { client }): Promise<void> {
        const { name, namespace, uid, annotations } = claim.metadata;
        if (annotations?.[BOUND]) return;
        const volumeName = `pvc-${uid}`;
        const spec = {
          accessModes: claim.spec?.accessModes,
          capacity: claim.spec?.resources?.requests,
          claimRef: { name, namespace, uid },
          csi: { driver: "sandbox.slipway.dev", volumeHandle: volumeName },
        };
        await client.apply(PersistentVolumes as Kind<KubeObject & { spec?: JsonObject }>, {
          metadata: { name: volumeName },
          spec,
        });
        await client.patch(PersistentVolumeClaims, claim, {
          metadata: { annotations: { [BOUND]: "yes" } },
          spec: { volumeName },
        });
      },
    });
    return [provisioner];
  }
}
