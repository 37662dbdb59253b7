import { RAY_PORTS, type RayCluster } from "../../api/ray.js";
import type { KubeClient } from "../../kube/client.js";
import { SlipwayError } from "../../support/errors.js";
import { type DashboardAddress, DashboardHttp } from "../jobs/http.js";

/**
 * Connects the operator to a port of the head, exposed or not. Inside the cluster it uses the head pod's address, which
 * no tenant can redirect. From outside it uses a port-forward to that pod.
 */
export async function withHead<T>(
  client: KubeClient,
  cluster: RayCluster,
  token: string | undefined,
  work: (http: DashboardHttp) => Promise<T>,
  port: number = RAY_PORTS.dashboard,
): Promise<T> {
  const http = await DashboardHttp.open({ ...(await addressOf(client, cluster, port)), token: async () => token });
  return work(http).finally(() => http.close());
}

async function addressOf(
  client: KubeClient,
  { metadata, status }: RayCluster,
  port: number,
): Promise<DashboardAddress> {
  const { podIP: ip, podName: name } = status?.head ?? {};
  if (ip && new URL(client.connection.server).hostname.replace(/[[\]]/g, "") === process.env.KUBERNETES_SERVICE_HOST) {
    return { url: `http://${ip.includes(":") ? `[${ip}]` : ip}:${port}`, onPodNetwork: true };
  }
  if (!name) throw new SlipwayError("KubeRay has not named the head's pod");
  const { forwardPort } = await import("../../kube/port-forward.js");
  const forward = await forwardPort(client, { name, namespace: metadata.namespace ?? "" }, { port });
  return { url: `http://127.0.0.1:${forward.port}`, onClose: forward.close };
}
