import { Services } from "../../api/core.js";
import { type Pod, Pods } from "../../api/pod.js";
import type { KubeClient } from "../../kube/client.js";
import { isConditionTrue } from "../../kube/conditions.js";
import { isDeleting, type KubeObject, keyOf } from "../../kube/objects.js";
import { withLabels } from "../../kube/selector.js";
import type { StandIn } from "./stand-in.js";

/** A Service's port: an Ingress names the port itself, and a Route its name or its target. */
export interface Backend {
  readonly namespace: string;
  readonly service: string;
  readonly port?: string | number | undefined;
  readonly targetPort?: string | number | undefined;
}

/** Stands in for the pod network. All pods share loopback, so each container port maps to a free one there. */
export class PodNetwork implements StandIn {
  readonly crds = [];
  readonly #client: KubeClient;
  readonly #ports = new Map<string, Readonly<Record<number, number>>>();

  constructor(client: KubeClient) {
    this.#client = client;
  }

  /** Says where a pod's ports really listen: `{ 8265: 21034 }`. Returns a function that takes it back. */
  publish(pod: KubeObject, ports: Readonly<Record<number, number>>): () => void {
    this.#ports.set(keyOf(pod), ports);
    return () => void this.#ports.delete(keyOf(pod));
  }

  /** The loopback port behind one pod's port. */
  portOf(podKey: string, port: number): number | undefined {
    return this.#ports.get(podKey)?.[port];
  }

  /** The loopback port of a ready pod behind the Service, if there is one. */
  async resolve(backend: Backend): Promise<number | undefined> {
    const endpoint = await this.endpointOf(backend);
    return endpoint && this.portOf(keyOf(endpoint.pod), endpoint.port);
  }

  /** A ready pod behind the Service, and its own port. */
  async endpointOf({ namespace, service, port, targetPort }: Backend): Promise<{ pod: Pod; port: number } | undefined> {
    const spec = (await this.#client.find(Services, { namespace, name: service }))?.spec;
    const wanted = port ?? targetPort;
    const entry = spec?.ports?.find(
      (entry) => wanted === undefined || [entry.name, port ? entry.port : entry.targetPort].includes(wanted),
    );
    if (!entry || !spec?.selector) return undefined;
    const pods = await this.#client.list(Pods, { namespace, labelSelector: withLabels(spec.selector) });
    const pod = pods.find((pod) => !isDeleting(pod) && isConditionTrue(pod.status?.conditions, "Ready"));
    const named = pod?.spec.containers
      .flatMap(({ ports }) => ports ?? [])
      .find(({ name }) => name === entry.targetPort);
    return pod && { pod, port: named?.containerPort ?? Number(entry.targetPort) };
  }
}
