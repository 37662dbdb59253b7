import { AppWrappers, AppWrappersV1beta2 } from "../../api/appwrapper.js";
import { DEFAULT_QUEUE_ANNOTATION, KUEUE_VERSIONS, QUEUE_NAME_LABEL } from "../../api/kueue.js";
import { PriorityClasses } from "../../api/priority-class.js";
import { RayClusters } from "../../api/ray.js";
import { callerMay } from "../../api/rbac.js";
import type { KubeClient } from "../../kube/client.js";
import { firstServed } from "../../kube/discovery.js";
import { ifVisible, isForbidden, MissingApiError } from "../../kube/errors.js";
import { InvalidInputError } from "../../support/errors.js";
import { valueAt } from "../../support/json.js";
import { didYouMean } from "../../support/nearest.js";
import { ANNOTATIONS, annotationOf, MANAGED_LABEL } from "../conventions.js";
import type { Queueing } from "./manifests.js";
import { preview } from "./own-token.js";
import type { RayClusterOptions, RayLocalQueue } from "./types.js";

/** What a namespace offers. */
export interface AvailableQueues {
  /** `hidden`: Kueue is there, but the caller may not list its queues. */
  readonly queues: readonly RayLocalQueue[] | "hidden" | "absent";
  readonly wrapper: Queueing["wrapper"];
  readonly mayWrap: boolean;
}

/** Kueue gives a job that names no queue to the LocalQueue of this name. */
const DEFAULT_QUEUE_NAME = "default";

/**
 * Unless the options choose, it takes the default queue, or else a wrapper if a dispatcher serves those, or else a
 * plain cluster.
 */
export function chooseQueueing(options: RayClusterOptions, { queues, wrapper, mayWrap }: AvailableQueues): Queueing {
  const { via } = options;
  const named = options.localQueue || options.labels?.[QUEUE_NAME_LABEL];
  if (named) checkQueue(named, queues);
  const queue = named || (typeof queues === "string" ? undefined : queues.find(({ isDefault }) => isDefault)?.name);

  if (via === "plain") {
    if (named) throw new InvalidInputError("localQueue: a plain cluster waits in no queue");
    return {};
  }
  if (via === "appwrapper") {
    if (!wrapper) throw new MissingApiError("appwrappers.workload.codeflare.dev");
    if (wrapper === "v1beta2") return { wrapper, queue };
    if (named) throw new InvalidInputError("localQueue: this cluster's AppWrappers (v1beta1) do not go through Kueue");
    return { wrapper };
  }
  if (queue) return { queue };
  if (via === "kueue") throw new InvalidInputError("localQueue: this namespace has no default queue, so name one");
  const needsWrapper = options.machineTypes || options.dispatchPriority;
  return wrapper === "v1beta1" && (needsWrapper || (mayWrap && !options.enableAutoscaling)) ? { wrapper } : {};
}

/** What the options alone imply, for rendering without a cluster. */
export function impliedQueueing(options: RayClusterOptions): Queueing {
  const wrapper = options.localQueue ? "v1beta2" : "v1beta1";
  return chooseQueueing(options, { queues: "hidden", wrapper, mayWrap: false });
}

export async function discoverQueueing(
  client: KubeClient,
  namespace: string,
  options: RayClusterOptions,
): Promise<Queueing> {
  const [queues, served, mayWrap] = await Promise.all([
    readQueues(client, namespace),
    firstServed(client, [AppWrappers, AppWrappersV1beta2]),
    callerMay(client, { verb: "create", group: AppWrappers.group, resource: AppWrappers.plural, namespace }),
  ]);
  const queueing = chooseQueueing(options, {
    queues,
    wrapper: served && (served === AppWrappers ? "v1beta1" : "v1beta2"),
    mayWrap,
  });
  const name = options.dispatchPriority;
  if (!name) return queueing;
  return queueing.wrapper === "v1beta1"
    ? { ...queueing, priority: await priorityOf(client, namespace, name) }
    : queueing;
}

/** A user with rights in one namespace cannot read a PriorityClass, so the operator's webhook is asked in a dry run. */
async function priorityOf(client: KubeClient, namespace: string, priorityClassName: string): Promise<number> {
  const classes = await ifVisible(client.list(PriorityClasses));
  const found = classes?.find(({ metadata }) => metadata.name === priorityClassName);
  if (found) return found.value;
  if (classes) throw new InvalidInputError(`dispatchPriority: there is no PriorityClass "${priorityClassName}"`);
  const template = { spec: { priorityClassName, containers: [{ name: "ray" }] } };
  const answer = await preview(client, RayClusters, {
    metadata: { name: "", namespace, labels: { [MANAGED_LABEL]: "true" }, annotations: { [ANNOTATIONS.priority]: "" } },
    spec: { headGroupSpec: { rayStartParams: {}, template } },
  });
  const value = annotationOf(answer, "priority");
  if (value) return Number(value);
  throw new InvalidInputError(`dispatchPriority: the value of PriorityClass "${priorityClassName}" cannot be read`, {
    hint: "Ask an admin to turn on the operator's ray part, or for the right to list PriorityClasses.",
  });
}

export async function readQueues(client: KubeClient, namespace: string): Promise<AvailableQueues["queues"]> {
  const kind = await firstServed(
    client,
    KUEUE_VERSIONS.map(({ LocalQueues }) => LocalQueues),
  );
  if (!kind) return "absent";
  try {
    const queues = await client.list(kind, { namespace });
    const marked = queues.find(
      ({ metadata }) => metadata.annotations?.[DEFAULT_QUEUE_ANNOTATION]?.toLowerCase() === "true",
    );
    return queues.map(({ metadata, spec, status }) => {
      const flavors = ["flavors", "flavorsReservation"].flatMap((field) => valueAt(status, [field]) ?? []);
      return {
        name: metadata.name,
        isDefault: metadata.name === (marked?.metadata.name ?? DEFAULT_QUEUE_NAME),
        clusterQueue: spec?.clusterQueue,
        flavors: [...new Set(flavors.map((flavor) => String(valueAt(flavor, ["name"]))))],
      };
    });
  } catch (error) {
    if (isForbidden(error)) return "hidden";
    throw error;
  }
}

function checkQueue(name: string, queues: AvailableQueues["queues"]): void {
  if (queues === "hidden") return;
  if (queues === "absent") throw new InvalidInputError(`localQueue: the cluster has no Kueue, so no queue "${name}"`);
  const names = queues.map((queue) => queue.name);
  if (names.includes(name)) return;
  throw new InvalidInputError(`localQueue: this namespace has no LocalQueue "${name}".${didYouMean(name, names)}`);
}
