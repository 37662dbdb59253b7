import { LOOPBACK } from "../../ports.js";
import type { PodNetwork } from "../pod-network.js";

/** Turns `SERVICE.NAMESPACE.svc.cluster.local:PORT` into the loopback `host:port` of a ready pod behind it. */
export async function resolveService(network: PodNetwork, address: string): Promise<string | undefined> {
  const [, service, namespace, port] = /^([^.]+)\.([^.]+)\.svc\.cluster\.local:(\d+)$/.exec(address) ?? [];
  const local = service && namespace && (await network.resolve({ namespace, service, port: Number(port) }));
  return local ? `${LOOPBACK}:${local}` : undefined;
}
