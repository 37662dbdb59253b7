import { readFileSync } from "node:fs";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { packagePath } from "../support/package.js";
import { chainsOf } from "./chains.js";
import { leaseTrouble } from "./operator-health.js";
import { REMEDIES, remedyFor } from "./remedies.js";
import { explainSteps } from "./stages.js";
import { parseTarget } from "./target.js";
import { explainChain } from "./workload.js";

const at = (seconds) => new Date(seconds * 1000).toISOString();
const subject = { kind: "AppWrapper", name: "a", namespace: "n" };

function object(name, owner, rest = {}, labels = {}) {
  const ownerReferences = owner ? [{ uid: owner }] : [];
  return {
    metadata: { name, namespace: "n", uid: name, creationTimestamp: at(0), ownerReferences, labels },
    spec: {},
    ...rest,
  };
}

const isTrue = (type, seconds, more = {}) => ({ type, status: "True", lastTransitionTime: at(seconds), ...more });

it.each([
  ["ray/a", "RayCluster"],
  ["rayclusters.ray.io/a", "RayCluster"],
  ["AppWrapper/a", "AppWrapper"],
  ["wl/a", "Workload"],
])("%s names a %s", (text, kind) => expect(parseTarget(text)).toEqual({ kind, name: "a" }));

it.each(["", "a", "ray/", "/a", "ray/a/b", "pod/a"])("%j is refused", (text) => {
  expect(() => parseTarget(text)).toThrow(/KIND\/NAME|cannot explain/);
});

it("stages never overlap or run backwards, whatever times their writers gave", () => {
  const property = fc.property(fc.array(fc.option(fc.nat(100), { nil: undefined })), (ends) => {
    const steps = ends.map((end, index) => ({ name: `${index}`, message: "", endedAt: end && at(end) }));
    const times = explainSteps(subject, at(10), steps, undefined).stages.flatMap((it) =>
      it.startedAt ? [it.startedAt, it.endedAt] : [],
    );
    expect(times).toEqual(times.toSorted());
  });
  fc.assert(property, { seed: 1 });
});

it("a Kueue Workload, its RayJob and that job's cluster are one chain", () => {
  const snapshot = {
    rayJobs: [object("job")],
    clusters: [object("cluster", "job"), object("other")],
    workloads: [object("wl", "job")],
    gaps: {},
  };
  const names = chainsOf(snapshot).map(({ subjects }) => [...new Set(subjects.map(({ name }) => name))]);
  expect(names).toEqual([["job", "wl", "cluster"], ["other"]]);
});

describe("an admitted Workload", () => {
  const explained = (status, conditions = []) => {
    const admitted = { admission: { clusterQueue: "q" }, conditions: [isTrue("Admitted", 60), ...conditions] };
    const pod = object("pod", "job", { spec: { nodeName: "node" }, status });
    const snapshot = { workloads: [object("wl", "job", { status: admitted })], pods: [pod], gaps: {} };
    return explainChain(chainsOf(snapshot)[0], snapshot);
  };

  it("has the time of each stage", () => {
    const { state, stages } = explained({ conditions: [isTrue("PodScheduled", 62), isTrue("Ready", 92)] });
    const spent = stages.map((it) => `${it.name} ${(Date.parse(it.endedAt) - Date.parse(it.startedAt)) / 1000}`);
    expect([state, ...spent]).toEqual(["Ready", "queue 60", "nodes 2", "pods 30"]);
  });

  it("is blocked at the zones if the kubelet refused its pod", () => {
    const { blocker } = explained({ phase: "Failed", reason: "TopologyAffinityError" });
    expect(blocker).toMatchObject({ stage: "numa", reason: "TopologyAffinityError" });
  });

  it.each([
    ["Succeeded", "Finished"],
    ["Failed", "Failed"],
  ])("that ended as %s is %s", (reason, state) => {
    expect(explained({ phase: reason }, [isTrue("Finished", 99, { reason })]).state).toBe(state);
  });
});

it("a dispatched wrapper that wants pods is not ready before it has any", () => {
  const wrapper = object("a", "", { spec: { resources: {} }, status: { state: "Running", totalgpu: 1 } });
  const snapshot = { wrappers: [wrapper], pods: [], gaps: {} };
  expect(explainChain(chainsOf(snapshot)[0], snapshot)).toMatchObject({
    state: "Waiting",
    blocker: { reason: "NoPods" },
  });
});

it("a Lease counts as lost once released, or well past its end", () => {
  const lease = (holderIdentity) =>
    object("slipway", "", { spec: { holderIdentity, renewTime: at(0), leaseDurationSeconds: 15 } });
  expect(leaseTrouble(lease("a"), 20_000)).toBeUndefined();
  expect(leaseTrouble(lease("a"), 60_000)).toContain("1m ago");
  expect(leaseTrouble(lease(""), 0)).toContain("no replica");
});

it("an unknown reason still gets a next step", () => {
  expect(remedyFor("constructor", "queue", subject)).toContain("kubectl describe appwrapper a -n n");
});

it.each([
  ["CrashLoopBackOff", "RayCluster", "a-head-x7", "`kubectl logs --previous a-head-x7 -n n`"],
  ["InsufficientResources", "AppWrapper", "", "`kubectl label appwrapper a orderedinstance=auto -n n`"],
  ["InsufficientResources", "RayCluster", "", "`--machine-types auto`"],
  ["Unschedulable", "Workload", "", "a queue that buys machines"],
  ["JobFailed", "RayJob", "", "`slipway rayjob logs a -n n`"],
])("the remedy for %s of a %s can be run as it is printed", (reason, kind, pod, expected) => {
  expect(remedyFor(reason, "", { ...subject, kind }, { pod })).toContain(expected);
});

it("the manual lists every reason with its remedy", () => {
  const lines = readFileSync(packagePath("docs", "troubleshooting.md"), "utf8").split("\n");
  for (const reason of Object.keys(REMEDIES)) {
    expect(lines.find((line) => line.includes(`\`${reason}\``))).toContain(
      remedyFor(reason, "", { kind: "RayJob", name: "NAME", namespace: "NS" }),
    );
  }
});
