import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { resolveScheduler, schedulerConfig } from "../../../src/numa/controllers/scheduler/objects.js";
import { parseDocuments, toYaml } from "../../../src/support/documents.js";
import type { Peer } from "./peer.js";

/** scheduler-plugins' `cmd/scheduler`, on the configuration that the operator writes. Its `PATH-crds` may be empty. */
export const NUMA_SCHEDULER: Peer = {
  variable: "SLIPWAY_NUMA_SCHEDULER",
  async prepare({ plane }, { directory }) {
    const scheduler = resolveScheduler(
      { imageSpec: "none", cacheResyncPeriod: "1s" },
      { platform: "kubernetes", nodes: [] },
    );
    const [config] = parseDocuments(schedulerConfig(scheduler, "none").data["config.yaml"], "the configuration");
    const file = join(directory, "config.yaml");
    await writeFile(file, toYaml({ ...config, clientConnection: { kubeconfig: plane.adminKubeconfig } }));
    return { args: [`--config=${file}`, "--secure-port=0", "-v=4"], probed: false };
  },
};
