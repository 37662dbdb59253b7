import { expect, it } from "vitest";
import { baseRuntime } from "../serving-runtime.js";
import { runtimeFor, serviceFor, validate } from "./plan.js";
import { chooseProfile, parseProfiles } from "./profiles.js";
import { modelStatuses } from "./state.js";
import { deploymentName } from "./target.js";

const platform = { base: baseRuntime({ airGapped: true }), credentials: {}, openShift: true, authenticates: true };
const target = {
  name: "chat",
  namespace: "ns",
  model: "m",
  tag: "1",
  image: "i",
  servedName: "t/m-instruct",
  claim: "c",
};
const service = (options = {}, where = {}) => serviceFor(target, { ...platform, ...where }, { model: "m", ...options });

it.each([
  [{}, "cluster-local", undefined, "cluster"],
  [{ expose: true }, "exposed", "true", "login"],
  [{ expose: true, allowUnauthenticated: true }, "exposed", undefined, "open"],
])("with %j the visibility is %s", (options, visibility, login, access) => {
  const { labels, annotations } = service(options).metadata;
  expect([labels["networking.kserve.io/visibility"], annotations["security.opendatahub.io/enable-auth"]]).toEqual([
    visibility,
    login,
  ]);
  expect(modelStatuses({ services: [service(options)] })[0].access).toBe(access);
});

it.each([
  [{ expose: true }, "expose: this cluster has no"],
  [{ allowUnauthenticated: true }, "only with expose"],
  [{ replicas: 0 }, "replicas: 0"],
  [{ sharedMemory: "2GB" }, "sharedMemory"],
  [{ machineTypes: ["a", "b"] }, "machineTypes"],
])("refuses %j", (options, message) => expect(() => validate(options, { authenticates: false })).toThrow(message));

it("sizes a replica by its GPUs, and sets a group only off OpenShift", () => {
  expect(service({ gpus: 4, cpu: "6" }).spec.predictor.model.resources).toEqual({
    requests: { cpu: "6", memory: "48Gi", "nvidia.com/gpu": "4" },
    limits: { cpu: "6", memory: "128Gi", "nvidia.com/gpu": "4" },
  });
  expect(runtimeFor(target, platform, { gpus: 4 }).spec.volumes).toContainEqual({
    name: "shm",
    emptyDir: { medium: "Memory", sizeLimit: "32Gi" },
  });
  expect([true, false].map((openShift) => service({}, { openShift }).spec.predictor.securityContext?.fsGroup)).toEqual([
    undefined,
    2000,
  ]);
});

it("keeps name and namespace within 52 characters", () => {
  const namespace = "language-models-evaluation-staging";
  expect(deploymentName("phi-3-mini-4k-instruct", undefined, namespace)).toMatch(/^phi-3-min-\w{8}$/);
  expect(deploymentName("m", "a".repeat(18), namespace)).toHaveLength(18);
  expect(() => deploymentName("m", "support-chat-canary", namespace)).toThrow("53 characters together");
  expect(() => deploymentName("phi-3-mini", undefined, "n".repeat(50))).toThrow("room for 52");
});

it("reads both versions of the manifest", () => {
  const first = parseProfiles("ab:\n  tags: {tp: '2', pp: '2'}\nac:\n  tags: {backend: onnx}\n", "i");
  expect(first.map(({ id, gpus }) => [id, gpus])).toEqual([
    ["ab", 4],
    ["ac", undefined],
  ]);
  expect(parseProfiles("schema_version: '2.0'\nprofiles:\n- {id: x, tags: {tp: 8}}\n", "i")).toEqual([
    { id: "x", gpus: 8, tags: { tp: "8" } },
  ]);
  expect(() => parseProfiles("just text", "i")).toThrow("lists no profile");
  expect(() => chooseProfile(first, "a")).toThrow("several IDs");
  expect(() => chooseProfile(first, undefined)).toThrow("choose one of the model's 2");
});

const pod = (status) => ({
  metadata: { name: "p", labels: { "serving.kserve.io/inferenceservice": "chat" } },
  spec: { containers: [{ name: "kserve-container" }] },
  status,
});

it.each([
  [
    { conditions: [{ type: "PodScheduled", status: "False", message: "no GPU" }] },
    "Unschedulable",
    "has no node: no GPU",
  ],
  [
    { containerStatuses: [{ state: { waiting: { reason: "ImagePullBackOff", message: "401" } } }] },
    "ImagePullBackOff",
    "401",
  ],
  [
    {
      containerStatuses: [
        {
          state: { waiting: { reason: "CrashLoopBackOff" } },
          lastState: { terminated: { exitCode: 137, reason: "OOMKilled" } },
        },
      ],
    },
    "CrashLoopBackOff",
    "OOMKilled",
  ],
  [{ phase: "Running" }, "PodsStarting", "not ready yet"],
])("names the pod's cause: %j", (status, reason, message) => {
  expect(modelStatuses({ services: [service()], pods: [pod(status)] })).toMatchObject([
    { state: "Waiting", stage: "pods", reason, message: expect.stringContaining(message) },
  ]);
});

it("fails a model whose KServe ignored the request for a login", () => {
  const ready = { ...service({ expose: true }), status: { conditions: [{ type: "Ready", status: "True" }] } };
  expect(modelStatuses({ services: [ready], pods: [pod({})] })).toMatchObject([
    { state: "Failed", reason: "LoginMissing" },
  ]);
});
