import { describe, expect, it } from "vitest";
import { ApiError } from "../../kube/errors.js";
import { clusterSources, observe } from "./observe.js";
import { describeCluster } from "./status.js";

const ref = { name: "a", namespace: "ns" };
const is = (type: string, status = "True", more = {}) => ({ type, status, ...more });
const spec = { headGroupSpec: { template: { spec: { containers: [{ name: "ray" }] } } } };
const cluster = (status?: object, more: object = {}) => ({
  metadata: { ...ref, uid: "c", generation: 2 },
  spec,
  status,
  ...more,
});
const up = { conditions: [is("HeadPodReady")] };
const template = { apiVersion: "ray.io/v1alpha1", kind: "RayCluster", metadata: { name: "a" }, spec };
const wrapper = (status?: object, annotations = {}) => ({
  metadata: { name: "w", namespace: "ns", uid: "w", annotations },
  spec: { resources: { GenericItems: [{ generictemplate: template }] } },
  status,
});
const newWrapper = (phase?: string) => ({ ...wrapper({ phase }), spec: { components: [{ template }] } });
const workload = (status: object) => ({ metadata: { name: "x", ownerReferences: [{ uid: "c" }] }, spec: {}, status });
const pod = (status: object) => ({
  metadata: { name: "p", namespace: "ns", labels: { "ray.io/cluster": "a" } },
  status,
});
const route = (service: string, conditions?: object[]) => ({
  metadata: { name: "r", namespace: "ns" },
  spec: { to: { name: service }, port: { targetPort: "dashboard" }, tls: {} },
  status: { ingress: [{ host: `${service}.example`, conditions }] },
});
const grant = (phase: string) => ({ "slipway.dev/grant": JSON.stringify({ phase, reason: "Why", message: "m" }) });
const describing = (observed: object) => describeCluster(observed, ref);

describe("a cluster's status", () => {
  it.each([
    ["Unknown queue NotFound", {}],
    ["Queueing queue AwaitingDispatcher", { wrappers: [wrapper()] }],
    [
      "Queued queue No",
      {
        wrappers: [
          wrapper({
            state: "Pending",
            queuejobstate: "Backoff",
            conditions: [is("Backoff", "True", { reason: "No." })],
          }),
        ],
      },
    ],
    ["Queued machines Why", { wrappers: [wrapper({ state: "Pending" }, grant("Provisioning"))] }],
    ["Failed machines Why", { wrappers: [wrapper({ state: "Pending" }, grant("Failed"))] }],
    ["Failed queue Failed", { wrappers: [wrapper({ state: "Failed" })] }],
    ["Starting pods Dispatched", { wrappers: [wrapper({ state: "Running" })] }],
    ["Queued queue Suspended", { wrappers: [newWrapper("Suspended")] }],
    ["Queueing queue Suspending", { wrappers: [newWrapper("Suspending")] }],
    ["Queued queue AwaitingQuota", { clusters: [cluster()], workloads: [workload({})] }],
    [
      "Queued queue AwaitingAdmissionCheck",
      { clusters: [cluster()], workloads: [workload({ admission: {}, admissionChecks: [{ state: "Pending" }] })] },
    ],
    ["Suspended pods Suspended", { clusters: [cluster({}, { spec: { ...spec, suspend: true } })] }],
    ["Starting pods AwaitingKubeRay", { clusters: [cluster()] }],
    [
      "Failed pods InvalidRayClusterSpec",
      { clusters: [cluster()], events: [{ involvedObject: { uid: "c" }, reason: "InvalidRayClusterSpec" }] },
    ],
    ["Failed pods Quota", { clusters: [cluster({ conditions: [is("ReplicaFailure", "True", { reason: "Quota" })] })] }],
    [
      "Starting pods PodsStarting",
      { clusters: [cluster({ state: "ready", conditions: [is("HeadPodReady", "False")] })] },
    ],
    ["Starting pods PodsStarting", { clusters: [cluster({ ...up, desiredWorkerReplicas: 1 })] }],
    [
      "Starting pods PodsStarting",
      {
        clusters: [
          cluster(
            { ...up, observedGeneration: 1, desiredWorkerReplicas: 0 },
            { spec: { ...spec, workerGroupSpecs: [{ ...spec.headGroupSpec, replicas: 1 }] } },
          ),
        ],
      },
    ],
    [
      "Starting pods Unschedulable",
      {
        clusters: [cluster()],
        pods: [pod({ conditions: [is("PodScheduled", "False", { reason: "Unschedulable" })] })],
      },
    ],
    ["Starting pods Resetting", { wrappers: [newWrapper("Resetting")] }],
    ["Ready ready NotExposed", { clusters: [cluster({ state: "ready" })] }],
    ["Ready route RoutePending", { clusters: [cluster(up)], routes: [route("a-head-svc")] }],
    ["Ready ready RouteRefused", { clusters: [cluster(up)], routes: [route("a-head-svc", [is("Admitted", "False")])] }],
    ["Ready ready Ready", { clusters: [cluster(up)], routes: [route("a-head-svc", [is("Admitted")])] }],
  ])("%#: %s", (expected, observed) => {
    const { state, stage, reason } = describing(observed);
    expect(`${state} ${stage} ${reason}`).toBe(expected);
  });

  it("takes no other cluster's URL, and copes with no workers, limits or labels", () => {
    const status = describing({ clusters: [cluster(up)], routes: [route("a-b-head-svc", [is("Admitted")])] });
    expect(status).toMatchObject({
      dashboardUrl: "http://a-head-svc.ns.svc:8265",
      groups: [{ name: "head", limits: {} }],
    });
  });

  it("trusts an HTTPRoute from another namespace only if it leads nowhere else", () => {
    const ours = {
      backendRefs: [{ name: "a-head-svc", namespace: "ns", port: 8265 }],
      matches: [{ path: { value: "/ray/ns/a" } }],
    };
    const urlWith = (...rules: object[]) => {
      const status = { parents: [{ conditions: [is("Accepted"), is("ResolvedRefs")] }] };
      const httpRoute = {
        metadata: { name: "h", namespace: "platform" },
        spec: { hostnames: ["gw.example"], rules },
        status,
      };
      return describing({ clusters: [cluster(up)], httpRoutes: [httpRoute] }).dashboardUrl;
    };
    expect(urlWith(ours)).toBe("https://gw.example/ray/ns/a");
    expect(urlWith(ours, { backendRefs: [{ name: "other" }] })).toContain(".svc:");
  });
});

it("reads clusters while the Route API is down, and names an API that it cannot do without", async () => {
  const without = (plural) => ({
    list: async (kind) => (kind.plural === plural ? Promise.reject(new ApiError(503, "", "service unavailable")) : []),
  });
  const sources = clusterSources({ namespace: "ns" });
  expect(await observe(without("routes"), sources)).toMatchObject({ clusters: [], gaps: { routes: "missing" } });
  await expect(observe(without("rayclusters"), sources)).rejects.toThrow("cannot list rayclusters.ray.io");
});
