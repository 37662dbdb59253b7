import { existsSync } from "node:fs";
import picomatch from "picomatch/posix.js";
import { Nodes } from "../../api/core.js";
import { CPU_MULTIPLE_ATTRIBUTE, type NodeResourceTopology } from "../../api/topology.js";
import type { KubeClient } from "../../kube/client.js";
import { objectPath } from "../../kube/kind.js";
import { keyOf } from "../../kube/objects.js";
import { readDocument } from "../../support/documents.js";
import { isRecord, valueAt } from "../../support/json.js";
import type { ExporterOptions } from "./contract.js";
import { fingerprintOf, hasExclusiveResources } from "./fingerprint.js";
import { askKubelet, type PodHoldings } from "./kubelet.js";
import { readThreadsPerCore, readZones } from "./sysfs.js";
import { buildZones } from "./zones.js";

export const FINGERPRINT_ANNOTATION = "topology.node.k8s.io/fingerprint";

export interface ScanContext {
  /** Keys of this node's pods that have ended. Kubelets before 1.34 still list them. */
  readonly ended: (key: string) => boolean;
  readonly guaranteed: (key: string) => boolean;
  readonly client: KubeClient;
  readonly warn: (problem: string) => void;
  readonly signal: AbortSignal;
}

/** The node's topology as it is now. */
export async function scan(
  options: ExporterOptions,
  { client, ended, guaranteed, warn, signal }: ScanContext,
): Promise<NodeResourceTopology> {
  const config = existsSync(options.config) ? await readDocument(options.config) : undefined;
  const kubelet = await kubeletConfig(client, options, config);
  const hardware = await readZones(options.sysfs, warn);
  const reply = await askKubelet(options.podresourcesSocket, signal);
  const isExcluded = excluder(valueAt(config, ["podExclude"]));
  const pods = reply.pods.filter((pod) => !isExcluded(pod) && !ended(keyOf(pod)));

  const method = options.podsFingerprintMethod;
  // The scheduler counts every Guaranteed pod, even one to which this kubelet gave nothing of its own.
  const isCounted = (pod: PodHoldings): boolean =>
    method === "all" || hasExclusiveResources(pod) || guaranteed(keyOf(pod));
  const wholeCores = /^(1|t|true)$/i.test(String(valueAt(kubelet, ["cpuManagerPolicyOptions", "full-pcpus-only"])));
  const fingerprint = options.podsFingerprint && (await fingerprintOf(pods.filter(isCounted)));
  const attributes = {
    topologyManagerPolicy: String(valueAt(kubelet, ["topologyManagerPolicy"]) || "none"),
    topologyManagerScope: String(valueAt(kubelet, ["topologyManagerScope"]) || "container"),
    ...(wholeCores && { [CPU_MULTIPLE_ATTRIBUTE]: String(await readThreadsPerCore(options.sysfs, hardware)) }),
    ...(fingerprint && { nodeTopologyPodsFingerprint: fingerprint, nodeTopologyPodsFingerprintMethod: method }),
  };
  return {
    metadata: { name: options.node, annotations: fingerprint ? { [FINGERPRINT_ANNOTATION]: fingerprint } : {} },
    attributes: Object.entries(attributes).map(([name, value]) => ({ name, value })),
    zones: buildZones(hardware, reply.allocatable, pods),
  };
}

/** Only the kubelet knows what its flags, its file and its drop-in directory add up to. */
async function kubeletConfig(client: KubeClient, options: ExporterOptions, config: unknown): Promise<unknown> {
  if (options.kubeletConfigFile) return readDocument(options.kubeletConfigFile);
  if (!options.askKubelet) return valueAt(config, ["kubelet"]);
  const path = `${objectPath(Nodes, { name: options.node }, "proxy")}/configz`;
  return valueAt(await client.request({ method: "GET", path }), ["kubeletconfig"]);
}

function excluder(list: unknown): (pod: PodHoldings) => boolean {
  const matches = (text: string, glob: unknown): boolean =>
    Boolean(glob) && picomatch.isMatch(text, String(glob), { nonegate: true, noextglob: true, nobrace: true });
  const rules = Array.isArray(list) ? list.filter(isRecord) : [];
  return ({ namespace, name }) =>
    rules.some((rule) => matches(namespace, rule.namespacePattern) && matches(name, rule.namePattern));
}
