import { execFileSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { beforeAll } from "vitest";
import { ConfigMaps, Namespaces, Nodes } from "../../../src/api/core.js";
import { isConditionTrue } from "../../../src/kube/conditions.js";
import { type ControlPlane, startControlPlane } from "../../../src/sandbox/control-plane/control-plane.js";
import { Child } from "../../../src/sandbox/process.js";
import { findProgram } from "../../../src/sandbox/programs/find.js";
import { listen } from "../../../src/support/server.js";
import { useTenants } from "../../support/cluster.js";
import { CHART, helm, valuesFile } from "../../support/helm.js";
import { scratchDirectory } from "../../support/index.js";
import { BUSYBOX_IMAGE, busyboxImage, SLIPWAY_IMAGE, slipwayImage } from "./images.js";

export const NODE_NAME = "real-node";
export const OPERATOR_NAMESPACE = "slipway-system";
// These addresses exist only on the loopback device of the test's own network namespace.
const NODE_IP = "10.200.0.1";
const API_SERVICE_IP = "10.96.0.1";
const RUNTIME_SOCKET = "/run/containerd/containerd.sock";

type RealNode = ControlPlane & { readonly kubelet: Child };
let shared: Promise<RealNode> | undefined;

/** A control plane with one real kubelet on containerd, and the chart installed. It has no pod network, so pods need `hostNetwork`. */
export function useRealNode() {
  const handle = {} as RealNode;
  beforeAll(async () => {
    shared ??= start();
    Object.assign(handle, await shared);
  });
  return Object.assign(
    handle,
    useTenants(() => handle),
  );
}

/** Does kube-proxy's job for one Service whose pod listens on this node. */
export async function routeService(clusterIp: string, port: number, targetPort: number): Promise<void> {
  execFileSync("ip", ["address", "replace", `${clusterIp}/32`, "dev", "lo"]);
  const server = createServer((client) => {
    const target = connect(targetPort, "127.0.0.1").on("error", () => client.destroy());
    client
      .on("error", () => target.destroy())
      .pipe(target)
      .pipe(client);
  });
  await listen(server.unref(), { host: clusterIp, port }, "a Service");
}

async function installChart({ admin, ca, adminKubeconfig }: ControlPlane): Promise<void> {
  const namespace = OPERATOR_NAMESPACE;
  await admin.apply(Namespaces, { metadata: { name: namespace } });
  // The controller that publishes this is off.
  await admin.apply(ConfigMaps, { metadata: { name: "kube-root-ca.crt", namespace }, data: { "ca.crt": ca } });
  // A machine with two cores has just one to give, and a test needs all of it.
  const resources = { requests: { cpu: "0" } };
  const values = valuesFile({ image: SLIPWAY_IMAGE, replicas: 1, hostNetwork: true, resources });
  await helm(["install", "slipway", CHART, "-n", namespace, "-f", values], adminKubeconfig);
}

async function start(): Promise<RealNode> {
  if (!process.env.SLIPWAY_ISOLATED) throw new Error("a kubelet would change this machine: run npm run test:node");
  const directory = scratchDirectory();
  execFileSync("ip", ["address", "add", `${NODE_IP}/32`, "dev", "lo"]);
  const plane = await startControlPlane({
    directory,
    controllers: true,
    apiServerHosts: [API_SERVICE_IP],
    apiServerFlags: { "disable-admission-plugins": "", "kubelet-preferred-address-types": "InternalIP" },
  });
  await routeService(API_SERVICE_IP, 443, plane.port);

  const launch = (name: string, command: string, config: string, args: string[] = []): Child => {
    const file = join(directory, `${name}.conf`);
    writeFileSync(file, config);
    const logFile = join(directory, "logs", `${name}.log`);
    return new Child({ name, command, args: [`--config=${file}`, ...args], env: process.env, logFile });
  };
  const ctr = (...args: string[]) =>
    execFileSync("ctr", ["--address", RUNTIME_SOCKET, "-n", "k8s.io", ...args], { stdio: "pipe" });

  // Without a network configuration the node never becomes Ready, even for pods that use none.
  mkdirSync("/run/cni");
  writeFileSync("/run/cni/none.conf", JSON.stringify({ cniVersion: "0.4.0", name: "none", type: "loopback" }));
  const containerd = launch("containerd", "containerd", CONTAINERD_CONFIG);
  const images = [busyboxImage(), await slipwayImage()];
  await containerd.until(async () => ctr("version"));
  for (const image of images) ctr("images", "import", "--snapshotter=native", image);

  const flags = [`--kubeconfig=${plane.adminKubeconfig}`, `--hostname-override=${NODE_NAME}`, `--node-ip=${NODE_IP}`];
  const kubelet = launch("kubelet", await findProgram("kubelet"), JSON.stringify(KUBELET_CONFIG), flags);
  await kubelet.until(async () =>
    isConditionTrue((await plane.admin.get(Nodes, { name: NODE_NAME })).status?.conditions, "Ready"),
  );
  await installChart(plane);
  return { ...plane, kubelet };
}

const CONTAINERD_CONFIG = `
version = 2
root = "/var/lib/containerd"
state = "/run/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt"]
[grpc]
  address = "${RUNTIME_SOCKET}"
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "${BUSYBOX_IMAGE}"
  restrict_oom_score_adj = true
  disable_apparmor = true
  disable_hugetlb_controller = true
[plugins."io.containerd.grpc.v1.cri".containerd]
  snapshotter = "native"
[plugins."io.containerd.grpc.v1.cri".cni]
  conf_dir = "/run/cni"
`;

const KUBELET_CONFIG = {
  apiVersion: "kubelet.config.k8s.io/v1beta1",
  kind: "KubeletConfiguration",
  containerRuntimeEndpoint: `unix://${RUNTIME_SOCKET}`,
  volumePluginDir: "/var/lib/kubelet/volume-plugins",
  address: NODE_IP,
  authentication: { anonymous: { enabled: true }, webhook: { enabled: false } },
  authorization: { mode: "AlwaysAllow" },
  resolvConf: "",
  failSwapOn: false,
  cgroupsPerQOS: false,
  enforceNodeAllocatable: [],
  makeIPTablesUtilChains: false,
  oomScoreAdj: 0,
  cpuManagerPolicy: "static",
  reservedSystemCPUs: "0",
  topologyManagerPolicy: "single-numa-node",
  evictionHard: { "memory.available": "1Mi" },
  imageGCHighThresholdPercent: 100,
  localStorageCapacityIsolation: false,
};
