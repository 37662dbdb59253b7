// Feeds the running operator objects that pass their schema and make no sense, as if no webhook had been there.
import fc from "fast-check";
import { expect, it } from "vitest";
import { MutatingWebhookConfigurations, ValidatingWebhookConfigurations } from "../../../src/api/admission.js";
import { AppWrappers } from "../../../src/api/appwrapper.js";
import { ConfigMaps, CoreEvents } from "../../../src/api/core.js";
import { KfDefs } from "../../../src/api/kfdef.js";
import { KueueV1beta2 } from "../../../src/api/kueue.js";
import { MACHINE_API_NAMESPACE, MachineSets } from "../../../src/api/machine-api.js";
import { Accounts } from "../../../src/api/nim.js";
import { NumaResourcesOperators } from "../../../src/api/numa.js";
import { LimitRanges, ResourceQuotas } from "../../../src/api/quota.js";
import { RayClusters, RayJobs } from "../../../src/api/ray.js";
import { NodeResourceTopologies } from "../../../src/api/topology.js";
import { ApiError } from "../../../src/kube/errors.js";
import { mapConcurrently } from "../../../src/support/async.js";
import { useSandbox } from "../../support/index.js";
import { job, podTemplate, wrapper } from "../../support/wrappers.js";
import { tenantWithStock } from "../capacity/tenants.js";

const box = useSandbox({
  parts: ["queue", "capacity", "ray", "nim", "numa", "mesh"],
  settings: { ray: { manageAll: true } },
  without: ["kuberay", "kueue"],
  dedicated: true,
});

const DEEP = JSON.parse("[".repeat(1500) + "]".repeat(1500));
const ODD = [
  undefined,
  null,
  "",
  "x".repeat(5000),
  "1e999",
  "__proto__",
  -1,
  0.5,
  2 ** 31 - 1,
  true,
  [],
  [{}],
  [null],
  {},
  DEEP,
];

const template = podTemplate({ cpu: 1000 }, { tolerations: [{ key: "a" }], affinity: { podAntiAffinity: {} } });
const ray = { headGroupSpec: { template }, workerGroupSpecs: [{ groupName: "g", replicas: 1, template }] };
const rayItem = { apiVersion: "ray.io/v1", kind: "RayCluster", metadata: { name: "r" }, spec: ray };
const declared = { generictemplate: job("j"), custompodresources: [{ replicas: 2, requests: { cpu: 1000 } }] };
const zones = [
  { name: "node-0", type: "Node", resources: [{ name: "cpu", capacity: "4", allocatable: "4", available: "4" }] },
];

/** A sensible object of each kind that tenants or other controllers write. */
const SEEDS = [
  [AppWrappers, wrapper("w", [job("j", { requests: { cpu: 1000 } }), rayItem], { types: "auto", priority: 1 })],
  [
    AppWrappers,
    wrapper("w", [declared], { types: "a_b", schedulingSpec: { minAvailable: 1, dispatchDuration: { limit: 9 } } }),
  ],
  [RayClusters, { metadata: { annotations: { "slipway.dev/idle-timeout": "1h" } }, spec: ray }],
  [RayJobs, { spec: { entrypoint: "true", rayClusterSpec: ray } }],
  [
    KueueV1beta2.Workloads,
    { metadata: { finalizers: ["slipway.dev/machines"] }, spec: { podSets: [{ name: "p", count: 1, template }] } },
  ],
  [Accounts, { spec: { apiKeySecret: { name: "absent" }, validationRefreshRate: "1h" } }],
  [
    KfDefs,
    {
      spec: {
        applications: [{ name: "a", kustomizeConfig: { repoRef: { name: "r", path: "p" } } }],
        plugins: [{ kind: "x", spec: {} }],
      },
    },
  ],
  [NumaResourcesOperators, { spec: { nodeGroups: [{ poolName: "worker", config: { infoRefreshPeriod: "10s" } }] } }],
  [NodeResourceTopologies, { topologyPolicies: ["SingleNUMANodePodLevel"], zones }],
  [
    MachineSets,
    {
      metadata: { namespace: MACHINE_API_NAMESPACE, annotations: { "machine.openshift.io/vCPU": "4" } },
      spec: {
        replicas: 0,
        selector: { matchLabels: { odd: "set" } },
        template: {
          spec: {
            taints: [{ key: "odd", effect: "NoSchedule" }],
            providerSpec: {
              value: { kind: "AWSMachineProviderConfig", instanceType: "odd", placement: { availabilityZone: "a" } },
            },
          },
        },
      },
    },
  ],
  [LimitRanges, { spec: { limits: [{ type: "Container", default: { cpu: "1" } }] } }],
  [ResourceQuotas, { spec: { hard: { pods: "0" }, scopes: ["BestEffort"] } }],
  [ConfigMaps, { data: { maxScaleoutAllowed: "3" } }],
];

function pathsIn(value, path = []) {
  if (typeof value !== "object" || value === null) return [path];
  return [path, ...Object.entries(value).flatMap(([key, field]) => pathsIn(field, [...path, key]))];
}

function withValue(seed, path, value) {
  const copy = structuredClone(seed);
  path.slice(0, -1).reduce((at, key) => at[key], copy)[path.at(-1)] = value;
  return copy;
}

it("starts and ends a neighbour's work beside odd objects of every kind", async (context) => {
  const { namespace } = await box.tenant();
  const configurations = [];
  for (const kind of [ValidatingWebhookConfigurations, MutatingWebhookConfigurations]) {
    for (const stored of await box.admin.list(kind)) {
      configurations.push([kind, { ...stored, metadata: { name: stored.metadata.name } }]);
      await box.admin.delete(kind, stored);
    }
  }
  const deep = { ...wrapper("deep", [{ ...job("j"), extra: DEEP }]), metadata: { name: "deep", namespace } };
  await expect.poll(() => box.admin.create(AppWrappers, deep)).toBeDefined();

  const stored = new Set();
  const odd = SEEDS.flatMap(([kind, seed], at) => {
    const paths = pathsIn(seed).filter((path) => path.length > 1 && path[1] !== "namespace");
    const changes = fc.sample(fc.tuple(fc.constantFrom(...paths), fc.nat(ODD.length - 1)), { seed: 15, numRuns: 24 });
    return changes.map(([path, which], serial) => [kind, withValue(seed, path, ODD[which]), `odd-${at}-${serial}`]);
  });
  await mapConcurrently(odd, 8, async ([kind, object, name]) => {
    // Its CRD allows this kind one name.
    const only = kind === NumaResourcesOperators && { name: "numaresourcesoperator" };
    const metadata = { namespace: kind.namespaced ? namespace : undefined, ...object.metadata, name, ...only };
    try {
      await box.admin.create(kind, { ...object, metadata }, { fieldValidation: "Ignore" });
      stored.add(kind);
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
    }
  });
  expect([...stored].map(({ kind }) => kind)).toEqual(expect.arrayContaining(SEEDS.map(([{ kind }]) => kind)));
  for (const [kind, configuration] of configurations) await box.admin.create(kind, configuration);
  await box.operator.restart();
  // With an admin's word, the odd wrappers are planned too.
  await box.cli(["queue", "release", "-A"]);

  const { user, start, gpuPods, stock } = await tenantWithStock(box, context);
  await start([job("work", gpuPods())]);
  box.kubelets.setPods({ namespace: user.namespace }, "succeeded");
  await expect.poll(() => user.state("w")).toBe("Completed");
  await expect.poll(stock.machines).toEqual([]);
  expect(await box.admin.list(CoreEvents, { namespace, fieldSelector: "involvedObject.name=deep" })).toContainEqual(
    expect.objectContaining({ reason: "SetAside", message: expect.stringContaining("nested too deeply") }),
  );
  expect(box.operator.log()).not.toMatch(/has died/);
});
