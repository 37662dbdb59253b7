// One real `ray start`, kept to loopback.
import { mkdir, realpath, writeFile } from "node:fs/promises";
import { delimiter, dirname, join } from "node:path";
import type { StringMap } from "../../../kube/objects.js";
import { toArguments } from "../../control-plane/server.js";
import { answersOk } from "../../http.js";
import { freePort, LOOPBACK } from "../../ports.js";
import { Child } from "../../process.js";

export interface RayNodeSpec {
  readonly program: string;
  /** Its HOME and temporary files. It must be short, because it holds unix sockets. */
  readonly directory: string;
  readonly logFile: string;
  readonly env: StringMap;
  /** `num-cpus`, `num-gpus` and `resources`. */
  readonly resources: StringMap;
  /** The head's GCS port, for a worker. */
  readonly joins?: number | undefined;
}

export interface RayNode {
  readonly child: Child;
  readonly ports: {
    readonly gcs: number;
    readonly dashboard: number;
    readonly client: number;
    readonly metrics: number;
  };
  isReady(): Promise<boolean>;
}

// `ray start` swaps a loopback `--node-ip-address` for the machine's outward address and then listens on every
// interface. The variable that stops this also makes it refuse to start a worker, so a worker is started through this.
const WORKER_ON_LOOPBACK = `
import os
from ray._private import node, ray_constants, services
ray_constants.ENABLE_RAY_CLUSTER = True
services.get_node_ip_address = lambda *_, **__: "${LOOPBACK}"
# Workers that start together would pick the same socket names in the head's directory.
node.Node._prepare_socket_file = lambda _, path, default_prefix: os.path.abspath(default_prefix + ".sock")
from ray.scripts.scripts import main
main()
`;

export async function startRayNode({
  program,
  directory,
  logFile,
  env,
  resources,
  joins,
}: RayNodeSpec): Promise<RayNode> {
  await mkdir(directory, { recursive: true });
  // Without this file the dashboard probes cloud metadata addresses, even with usage stats off.
  await writeFile(join(directory, "ray_bootstrap_config.yaml"), "provider: {type: local}\n");
  const ports = {
    gcs: await freePort(),
    dashboard: await freePort(),
    client: await freePort(),
    metrics: await freePort(),
  };
  const agent = await freePort();
  const ofHead = {
    port: ports.gcs,
    "dashboard-host": LOOPBACK,
    "dashboard-port": ports.dashboard,
    "ray-client-server-port": ports.client,
    "temp-dir": directory,
  };
  const flags = toArguments({
    ...resources,
    ...(joins ? { address: `${LOOPBACK}:${joins}` } : ofHead),
    "node-ip-address": LOOPBACK,
    "dashboard-agent-listen-port": agent,
    "metrics-export-port": ports.metrics,
    "object-store-memory": 80 * 1024 * 1024,
    // Any free port, where the default range would clash between nodes.
    "min-worker-port": 0,
    "max-worker-port": 0,
  });
  const start = joins ? ["-c", WORKER_ON_LOOPBACK, "start"] : ["start", "--head"];
  const child = new Child({
    name: "ray",
    command: joins ? "python3" : program,
    args: [...start, "--block", "--disable-usage-stats", ...flags],
    logFile,
    cwd: directory,
    env: {
      ...env,
      HOME: directory,
      RAY_TMPDIR: directory,
      PATH: [dirname(await realpath(program)), process.env.PATH].join(delimiter),
      RAY_USAGE_STATS_ENABLED: "0",
      // Makes every Ray process take loopback for its address, on Linux too.
      RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER: "0",
      RAY_memory_monitor_refresh_ms: "0",
      DASHBOARD_METRIC_PORT: String(await freePort()),
      AUTOSCALER_METRIC_PORT: String(await freePort()),
    },
  });
  const headers = env.RAY_AUTH_TOKEN ? { authorization: `Bearer ${env.RAY_AUTH_TOKEN}` } : {};
  const isReady = async (): Promise<boolean> =>
    (await answersOk(`http://${LOOPBACK}:${agent}/api/local_raylet_healthz`, { headers })) &&
    (joins !== undefined || answersOk(`http://${LOOPBACK}:${ports.dashboard}/api/gcs_healthz`, { headers }));
  return { child, ports, isReady };
}
