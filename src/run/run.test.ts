import { describe, expect, it } from "vitest";
import { wrapperFor } from "./manifest.js";
import { readRun } from "./options.js";
import { describeRun } from "./status.js";

const BASE = { name: "a", image: "i", command: "true" };
const wrapped = (options = {}, assignsUids = false) =>
  wrapperFor(readRun({ ...BASE, ...options }), "ns", { assignsUids });
const podOf = (wrapper) => wrapper.spec.resources.GenericItems[0].generictemplate.spec.template.spec;

it.each([
  [{ name: "A" }, "name: must be lower-case"],
  [{ name: "a".repeat(53) }, "name: has more than 52"],
  [{ command: [] }, "command:"],
  [{ nodes: 0 }, "nodes:"],
  [{ memory: "lots" }, "memory: is not an amount"],
  [{ machineTypes: ["a", "b"] }, "machineTypes: give one type"],
  [{ market: "spot" }, "market: applies only with machineTypes"],
  [{ node: 2 }, 'Did you mean "nodes"?'],
])("refuses %j", (options, message) => expect(() => wrapped(options)).toThrow(message));

describe("a run's pod", () => {
  it("has torchrun's variables, which the user's own overrule", () => {
    const { env } = podOf(wrapped({ nodes: 3, gpus: 8, env: { MASTER_PORT: "1" } })).containers[0];
    expect(Object.fromEntries(env.map(({ name, value }) => [name, value]))).toMatchObject({
      PET_MASTER_ADDR: "a-0.a",
      PET_NNODES: "3",
      PET_NPROC_PER_NODE: "8",
      MASTER_PORT: "1",
    });
  });

  it.each([
    ["on Kubernetes", {}, false, 1000],
    ["on OpenShift", {}, true, undefined],
    ["as root", { runAsRoot: true }, false, undefined],
  ])("names a uid only where it needs one: %s", (_, options, assignsUids, uid) => {
    expect(podOf(wrapped(options, assignsUids)).securityContext?.runAsUser).toBe(uid);
  });

  it("mounts one claim at two paths as one volume, and reads a bare amount of memory as gigabytes", () => {
    const { volumes, containers } = podOf(wrapped({ memory: 16, volumes: { "/in": "data", "/out": "data" } }));
    expect(volumes.filter((volume) => volume.persistentVolumeClaim)).toHaveLength(1);
    expect(containers[0].resources.limits).toEqual({ memory: "16G" });
  });
});

it.each([
  [
    "PodFailurePolicy",
    "Container main for pod ns/a-2-1-x7k2p failed with exit code 3 matching FailJob rule at index 0",
    3,
    1,
  ],
  ["BackoffLimitExceeded", "Job has reached the specified backoff limit", undefined, undefined],
])("reads the result of a Job that failed for %s, once its pods have gone", (reason, message, exitCode, failedRank) => {
  const wrapper = { ...wrapped(), metadata: { name: "a-2", uid: "w" }, status: { state: "Failed" } };
  const conditions = [{ type: "Failed", status: "True", reason, message }];
  const job = { metadata: { name: "a-2", ownerReferences: [{ uid: "w" }] }, status: { conditions } };
  const status = describeRun(wrapper, { jobs: [job] });
  expect([status.state, status.exitCode, status.failedRank]).toEqual(["Failed", exitCode, failedRank]);
});
