import { type CustomResourceDefinition, CustomResourceDefinitions } from "../../api/crd.js";
import { InferenceServices, ServingRuntimes } from "../../api/kserve.js";
import { Templates } from "../../api/template.js";
import { resourceName } from "../../kube/kind.js";
import { type Controller, defineController, watch } from "../../runtime/index.js";
import { looseCrd } from "../crds.js";
import type { Kubelets } from "./kubelets.js";
import { NimImage } from "./nim-image.js";
import { isOpenShift, type StandIn, type StandInEnvironment } from "./stand-in.js";

/** Stands in for KServe and for OpenShift's Templates. A model is only marked ready: nothing is pulled or served. */
export class ModelServing implements StandIn {
  readonly replaceable = "kserve";
  readonly crds: CustomResourceDefinition[];
  /** Models whose name is here fail to load, with this message. */
  readonly failing = new Map<string, string>();
  readonly #environment: StandInEnvironment;

  constructor(environment: StandInEnvironment, kubelets: Kubelets) {
    kubelets.runtimes.push(new NimImage());
    this.#environment = environment;
    const templates = isOpenShift(environment.platform) ? [looseCrd(Templates, { status: false })] : [];
    this.crds = [looseCrd(ServingRuntimes), looseCrd(InferenceServices), ...templates];
  }

  // Templates are built into OpenShift. CRDs that imitate them prune `objects`, which the real API keeps.
  async start(): Promise<void> {
    const { plane, platform } = this.#environment;
    if (!isOpenShift(platform)) return;
    const open = { type: "object", "x-kubernetes-preserve-unknown-fields": true };
    const crd = await plane.admin.get(CustomResourceDefinitions, { name: resourceName(Templates) });
    if (!crd.spec.versions[0]?.schema.openAPIV3Schema.properties) return;
    const path = "/spec/versions/0/schema/openAPIV3Schema/properties/objects/items";
    await plane.admin.patch(CustomResourceDefinitions, crd, [{ op: "add", path, value: open }]);
  }

  controllers(): Controller[] {
    return [
      defineController(InferenceServices, {
        name: "kserve",
        watches: [watch(ServingRuntimes, ({ metadata }, cache) => cache.list(InferenceServices, metadata.namespace))],
        reconcile: async ({ metadata: { name, namespace }, spec }, { cache, setStatus }) => {
          const { runtime = "", modelFormat } = spec.predictor.model ?? {};
          const formats = cache.get(ServingRuntimes, { name: runtime, namespace })?.spec.supportedModelFormats;
          const supported = formats?.some((format) => format.name === modelFormat?.name);
          const message = supported
            ? this.failing.get(name)
            : "Specified runtime does not support specified framework/version";
          const conditions = [{ type: "Ready", status: message ? "False" : "True" }];
          const address = { url: `http://${name}-predictor.${namespace}.svc.cluster.local` };
          if (!message) return setStatus({ conditions, address, url: `http://${name}-${namespace}.example.com` });
          const transitionStatus = supported ? "BlockedByFailedLoad" : "InvalidSpec";
          // The runtime may be a moment behind in the cache, and InvalidSpec would end a client's wait.
          await setStatus(
            formats ? { conditions, modelStatus: { transitionStatus, lastFailureInfo: { message } } } : { conditions },
          );
        },
      }),
    ];
  }

  reset(): void {
    this.failing.clear();
  }
}
