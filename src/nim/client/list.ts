import { AppWrappers } from "../../api/appwrapper.js";
import { InferenceServices, SERVICE_LABEL, ServingRuntimes } from "../../api/kserve.js";
import { Pods } from "../../api/pod.js";
import type { KubeClient } from "../../kube/client.js";
import { ifVisible } from "../../kube/errors.js";
import { NIM_RUNTIME_ANNOTATION } from "../serving-runtime.js";
import { wasDeployed } from "./plan.js";
import { modelStatuses } from "./state.js";
import type { NimStatus } from "./types.js";

/** The NIMs in the namespace, including those that Open Data Hub's dashboard deployed. */
export async function list(client: KubeClient): Promise<NimStatus[]> {
  const { namespace } = client;
  const [all, runtimes, wrappers, pods] = await Promise.all([
    client.list(InferenceServices, { namespace }),
    client.list(ServingRuntimes, { namespace }),
    ifVisible(client.list(AppWrappers, { namespace })),
    ifVisible(client.list(Pods, { namespace, labelSelector: SERVICE_LABEL })),
  ]);
  const nims = runtimes.flatMap(({ metadata }) =>
    metadata.annotations?.[NIM_RUNTIME_ANNOTATION] ? metadata.name : [],
  );
  const services = all.filter(
    (service) => wasDeployed(service) || nims.includes(service.spec.predictor.model?.runtime ?? ""),
  );
  return modelStatuses({ services, wrappers, pods });
}
