import { it } from "vitest";
import { MachineConfigPools } from "../src/api/machine-config.js";
import { NUMA_OPERATOR_NAME, NumaResourcesOperators } from "../src/api/numa.js";
import { DaemonSets } from "../src/api/workloads.js";
import { waitForList, waitForObject } from "../src/kube/wait.js";
import { installCrds } from "../src/sandbox/crds.js";
import { pause } from "../src/support/async.js";
import { inTurns, median, range, repeat, timed } from "./support/measure.js";
import { MACHINE_CONFIG_CRDS, numaPeer, startNumaPeer } from "./support/numa-peer.js";
import { freshControlPlane, NAMESPACE, NEW_CRD_MS, startOperator } from "./support/operator.js";

const POOLS = range(50).map((index) => `p${index}`);

const CONTENDERS = {
  Slipway: (plane) => startOperator(plane, ["numa"], { numa: { exporterImage: "exporter" } }),
  "numaresources-operator": numaPeer && startNumaPeer,
};

it("50 NUMA pools", () =>
  inTurns(CONTENDERS, async (start) => {
    const plane = await freshControlPlane();
    const { admin } = plane;
    await installCrds(admin, MACHINE_CONFIG_CRDS);
    for (const name of POOLS) {
      await admin.create(MachineConfigPools, { metadata: { name }, spec: { nodeSelector: { matchLabels: { name } } } });
    }
    const { stop } = await start(plane);
    await pause(NEW_CRD_MS);

    const spec = { nodeGroups: POOLS.map((poolName) => ({ poolName })) };
    const waiting = { namespace: NAMESPACE, what: "the DaemonSets", timeoutMs: 60_000 };
    const rollout = await timed(() =>
      Promise.all([
        admin.create(NumaResourcesOperators, { metadata: { name: NUMA_OPERATOR_NAME }, spec }),
        waitForList(admin, DaemonSets, ({ length }) => length === POOLS.length, waiting),
      ]),
    );
    const repairs = await repeat(7, async () => {
      const old = await admin.get(DaemonSets, { name: `${NUMA_OPERATOR_NAME}-p7`, namespace: NAMESPACE });
      const isNew = (found) => found && found.metadata.uid !== old.metadata.uid;
      const back = waitForObject(admin, DaemonSets, old.metadata, isNew, waiting);
      // Long enough for the last repair's work to end, and for the Go client's rate limit to refill.
      await pause(3000);
      return timed(() => Promise.all([admin.delete(DaemonSets, old), back]));
    });
    await stop();
    await plane.stop();
    return {
      "50 pools, to the last DaemonSet|ms": rollout,
      "one of 50 DaemonSets, deleted to back|ms": median(repairs),
    };
  }));
