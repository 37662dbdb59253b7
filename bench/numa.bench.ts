import { it } from "vitest";
import { MachineConfigPools } from "../src/api/machine-config.js";
import { NUMA_OPERATOR_NAME, NumaResourcesOperators } from "../src/api/numa.js";
import { DaemonSets } from "../src/api/workloads.js";
import { waitForList, waitForObject } from "../src/kube/wait.js";
import { installCrds } from "../src/sandbox/crds.js";
import { pause } from "../src/support/async.js";
import { inTurns, median, range, repeat, timed } from "./support/measure.js";
import { numaPeer, OPENSHIFT_CRDS, startNumaPeer } from "./support/numa-peer.js";
import { freshControlPlane, NAMESPACE, NEW_CRD_MS, startOperator } from "./support/operator.js";

const POOLS = range(50).map((index) => `p${index}`);

const CONTENDERS = {
  Slipway: (plane) => startOperator(plane, ["numa"], { own: { numa: { exporterImage: "exporter" } } }),
  "numaresources-operator": numaPeer && startNumaPeer,
};

const waiting = { namespace: NAMESPACE, what: "the DaemonSets", timeoutMs: 60_000 };

/** Starts each contender on a new control plane, and has `measure` go on from the time that these pools took. */
function afterRollout(pools: string[], measure) {
  return inTurns(CONTENDERS, async (start) => {
    const plane = await freshControlPlane();
    const { admin } = plane;
    await installCrds(admin, OPENSHIFT_CRDS);
    for (const name of pools) {
      await admin.create(MachineConfigPools, { metadata: { name }, spec: { nodeSelector: { matchLabels: { name } } } });
    }
    const { stop } = await start(plane);
    await pause(NEW_CRD_MS);

    const spec = { nodeGroups: pools.map((poolName) => ({ poolName })) };
    const rollout = await timed(() =>
      Promise.all([
        admin.create(NumaResourcesOperators, { metadata: { name: NUMA_OPERATOR_NAME }, spec }),
        waitForList(admin, DaemonSets, ({ length }) => length === pools.length, waiting),
      ]),
    );
    const figures = await measure(rollout, admin);
    await stop();
    await plane.stop();
    return figures;
  });
}

it("50 NUMA pools", () => afterRollout(POOLS, (rollout) => ({ "50 pools, to the last DaemonSet|ms": rollout })));

// With one pool, because with 50 the Go operator would only be waiting for its client's rate limit.
it("a deleted DaemonSet", () =>
  afterRollout(["p"], async (_, admin) => {
    const repairs = await repeat(7, async () => {
      const old = await admin.get(DaemonSets, { name: `${NUMA_OPERATOR_NAME}-p`, namespace: NAMESPACE });
      const isNew = (found) => found && found.metadata.uid !== old.metadata.uid;
      const back = waitForObject(admin, DaemonSets, old.metadata, isNew, waiting);
      // Long enough for the last repair's work to end, and for that rate limit to refill.
      await pause(1500);
      return timed(() => Promise.all([admin.delete(DaemonSets, old), back]));
    });
    return { "a deleted DaemonSet, until it is back|ms": median(repairs) };
  }));
