import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { ConfigMaps, Namespaces } from "../../../src/api/core.js";
import { freePort } from "../../../src/sandbox/ports.js";
import { type Peer, writeServingCertificate } from "./peer.js";

const namespace = "kserve";
const HELPER = { image: "none", memoryRequest: "1Mi", memoryLimit: "1Mi", cpuRequest: "1m", cpuLimit: "1m" };
const CONFIG = {
  deploy: { defaultDeploymentMode: "RawDeployment" },
  ingress: { ingressGateway: "none/none", kserveIngressGateway: "none/none", ingressDomain: "example.com" },
  credentials: {},
  ...Object.fromEntries(["storageInitializer", "agent", "logger", "batcher", "router"].map((name) => [name, HELPER])),
};

/** KServe's `cmd/manager`, in raw deployment mode. It listens on every interface. */
export const KSERVE: Peer = {
  variable: "SLIPWAY_KSERVE",
  replaces: "kserve",
  async prepare({ plane: { admin } }, { directory, probeAddress }) {
    if (!process.env.SLIPWAY_LOOPBACK_ONLY) throw new Error("KServe runs only under test/peers/isolate.sh");
    await admin.apply(Namespaces, { metadata: { name: namespace } });
    const data = Object.fromEntries(Object.entries(CONFIG).map(([key, value]) => [key, JSON.stringify(value)]));
    await admin.apply(ConfigMaps, { metadata: { name: "inferenceservice-config", namespace }, data });
    // It has no flag for this directory, and looks below TMPDIR.
    const certificates = join(directory, "k8s-webhook-server", "serving-certs");
    await mkdir(certificates, { recursive: true });
    const [port, ca] = [await freePort(), await writeServingCertificate(certificates)];
    return {
      args: ["--metrics-addr=0", `--health-probe-addr=${probeAddress}`, `--webhook-port=${port}`],
      env: { TMPDIR: directory, POD_NAMESPACE: namespace },
      webhooks: { port, ca, only: /inferenceservice$/ },
    };
  },
};
