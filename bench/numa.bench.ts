import { it } from "vitest";
import { ConfigMaps } from "../src/api/core.js";
import { NumaResourcesOperators } from "../src/api/numa.js";
import { DaemonSets } from "../src/api/workloads.js";
import { waitForList, waitForObject } from "../src/kube/wait.js";
import { pause } from "../src/support/async.js";
import { useControlPlane } from "../test/support/index.js";
import { ROUNDS, range, repeat, report, timed } from "./support/measure.js";
import { startOperator } from "./support/operator.js";

const plane = useControlPlane({ dedicated: true });
const namespace = "slipway-system";

it("50 NUMA pools", async () => {
  const { admin } = plane;
  await startOperator(plane, ["numa"], { numa: { exporterImage: "slipway" } });
  // The API server holds back creates for the first seconds of a CRD.
  await pause(5000);
  const metadata = { name: "numaresourcesoperator" };
  const setPools = (count) =>
    admin.apply(NumaResourcesOperators, {
      metadata,
      spec: { nodeGroups: range(count).map((i) => ({ poolName: `p${i}` })) },
    });
  const untilCount = (kind, count) =>
    waitForList(admin, kind, (items) => items.length === count, { namespace, what: `${count} ${kind.plural}` });

  const rollouts = await repeat(ROUNDS, async () => {
    await Promise.all([setPools(0), untilCount(DaemonSets, 0), untilCount(ConfigMaps, 0)]);
    return timed(() => Promise.all([setPools(50), untilCount(DaemonSets, 50)]));
  });
  report("50 pools, to the last DaemonSet", "ms", rollouts);

  const repairs = await repeat(7, async () => {
    await pause(200);
    const old = await admin.get(DaemonSets, { name: "numaresourcesoperator-p7", namespace });
    const back = waitForObject(
      admin,
      DaemonSets,
      old.metadata,
      (found) => found && found.metadata.uid !== old.metadata.uid,
      { what: "the repair" },
    );
    return timed(() => Promise.all([admin.delete(DaemonSets, old), back]));
  });
  report("one of 50 DaemonSets, deleted to back", "ms", repairs);
});
