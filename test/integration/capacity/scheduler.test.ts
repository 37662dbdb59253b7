// The real scheduler must bind the pods of every request on exactly the Nodes that were predicted for it.
import fc from "fast-check";
import { expect, it } from "vitest";
import { Namespaces, Nodes, ServiceAccounts } from "../../../src/api/core.js";
import { OWNER_LABEL, POOL_LABEL } from "../../../src/api/machine-grant.js";
import { Pods } from "../../../src/api/pod.js";
import { sourceOf } from "../../../src/capacity/backends/machine-api/backend.js";
import { capacitySettings } from "../../../src/capacity/backends/registry.js";
import { offerFrom } from "../../../src/capacity/offers/predict.js";
import { Refusal } from "../../../src/capacity/plan/candidates.js";
import { planGang } from "../../../src/capacity/plan/gang.js";
import { servedGroups } from "../../../src/capacity/plan/wrapper-groups.js";

import { amountsOf } from "../../../src/placement/amounts.js";
import { renderItems } from "../../../src/queue/controllers/items.js";
import { awsMachineSet, INSTANCE_TYPES } from "../../../src/sandbox/stand-ins/machine-sets.js";
import { nodeFor } from "../../../src/sandbox/stand-ins/node-shape.js";
import { mapConcurrently } from "../../../src/support/async.js";
import { useControlPlane } from "../../support/index.js";
import { GPU, job, podTemplate, wrapper } from "../../support/wrappers.js";

const plane = useControlPlane({ dedicated: true, controllers: true });
const SEED = Number(process.env.SLIPWAY_MODEL_SEED ?? 1);
const REQUESTS = 200;
const [ZONE, HOST] = ["topology.kubernetes.io/zone", "kubernetes.io/hostname"];
const TYPES = ["m5.xlarge", "m5.4xlarge", "g4dn.xlarge", "p4d.24xlarge"];
const AGENT = { cpu: "300m", memory: "700Mi" };
const namespace = "requests";

const offers = TYPES.flatMap((type) =>
  ["a", "b", "c"].map((zone) => {
    const set = awsMachineSet(`${type}-${zone}`, type, INSTANCE_TYPES[type]);
    set.spec.template.spec.providerSpec.value.placement.availabilityZone = zone;
    if (zone === "c")
      Object.assign(set.spec.template.spec, {
        taints: [{ key: "c", effect: "NoSchedule" }],
        metadata: { labels: { rack: "c" } },
      });
    return offerFrom(sourceOf(set), { ...capacitySettings.parse({}), strategy: "duplicate" });
  }),
);

const apart = (topologyKey) => (labelSelector) => ({
  affinity: { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [{ topologyKey, labelSelector }] } },
});
const spread = (topologyKey, minDomains?) => (labelSelector) => ({
  topologySpreadConstraints: [
    { topologyKey, labelSelector, minDomains, maxSkew: 1, whenUnsatisfiable: "DoNotSchedule" },
  ],
});
const helper = (restartPolicy?) => () => ({
  initContainers: [{ name: "i", image: "i", restartPolicy, resources: { limits: { cpu: 2 } } }],
});
const notInA = {
  requiredDuringSchedulingIgnoredDuringExecution: {
    nodeSelectorTerms: [{ matchExpressions: [{ key: ZONE, operator: "NotIn", values: ["a"] }] }],
  },
};
const RULES = [
  ...Array(5).fill(() => ({})),
  () => ({ nodeSelector: { [ZONE]: "b" } }),
  () => ({ nodeSelector: { rack: "c" }, tolerations: [{ key: "c", operator: "Exists" }] }),
  () => ({ affinity: { nodeAffinity: notInA } }),
  () => ({ containers: [{ name: "c", image: "c", ports: [{ containerPort: 80, hostPort: 80 }] }] }),
  apart(HOST),
  apart(ZONE),
  spread(HOST),
  spread(HOST, 2),
  spread(ZONE),
  helper(),
  helper("Always"),
];
const group = fc.record({
  pods: fc.integer({ min: 1, max: 4 }),
  cpu: fc.constantFrom("100m", "1", "1600m", "3200m", "7"),
  memory: fc.constantFrom("100Mi", "3Gi", "6900Mi", "13Gi"),
  disk: fc.constantFrom("0", "0", "7Gi"),
  gpus: fc.constantFrom(0, 0, 1, 1, 3),
  rule: fc.constantFrom(...RULES),
});
const request = fc.record({
  groups: fc.array(group, { minLength: 1, maxLength: 3 }),
  type: fc.constantFrom(undefined, undefined, ...TYPES),
});

/** Undefined if Slipway refuses the request. */
function plan({ groups, type }, serial) {
  const uid = `r${serial}`;
  const items = groups.map(({ pods, cpu, memory, disk, gpus, rule }, index) => {
    const name = `${uid}-${index}`;
    const requests = { cpu, memory, "ephemeral-storage": disk, ...(gpus && { [GPU]: gpus }) };
    return job(name, { pods, requests, pod: rule({ matchLabels: { resourceName: name } }) });
  });
  const made = wrapper(uid, items, { types: type ? groups.map(() => type).join("_") : "auto" });
  const stored = { ...made, metadata: { ...made.metadata, namespace, uid } };
  const daemonSets = [
    {
      requests: { ...amountsOf(AGENT), pods: 1000 },
      nodeSelector: {},
      terms: undefined,
      tolerations: [{ operator: "Exists" }],
    },
  ];
  try {
    const needed = servedGroups(stored, { types: new Set(TYPES), market: "on-demand" });
    const { pools, orders } = planGang(needed, {
      uid,
      offers,
      daemonSets,
      avoid: [],
      nodeLabels: undefined,
      allowedTypes: undefined,
    });
    return { uid, orders, jobs: renderItems(stored as never, { owner: stored.metadata, pools } as never) };
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
  }
}

async function addNodes({ uid, orders }) {
  const machines = orders.flatMap((order) => Array(order.count).fill(order));
  for (const [index, { offer, demand }] of machines.entries()) {
    const name = `${uid}-node-${index}`;
    const labels = { ...offer.node.labels, [HOST]: name, [OWNER_LABEL]: uid, [POOL_LABEL]: demand.pool };
    const allocatable = Object.fromEntries(
      Object.entries(offer.node.allocatable).map(([key, amount]) => [key, `${amount}m`]),
    );
    const taints = [...offer.node.taints, { key: OWNER_LABEL, value: uid, effect: "NoSchedule" }];
    const conditions = [{ type: "Ready", status: "True" }];
    await plane.admin.create(Nodes, {
      metadata: { name, labels },
      spec: { taints },
      status: { allocatable, capacity: allocatable, conditions },
    });
    await plane.admin.create(Pods, {
      metadata: { name, namespace },
      ...podTemplate(AGENT, { nodeName: name, tolerations: [{ operator: "Exists" }] }),
    });
  }
}

it("predicts no more room than the Node of any profile has", () => {
  for (const { type, node } of offers) {
    for (const profile of ["openshift", "openshift-4.21"] as const) {
      const real = amountsOf(nodeFor({ name: "n", ...INSTANCE_TYPES[type], profile }, 0).status.allocatable);
      expect(
        Object.keys(real).filter((resource) => !(node.allocatable[resource] <= real[resource])),
        `${type} under ${profile}`,
      ).toEqual([]);
    }
  }
});

it(`has the pods of ${REQUESTS} random requests bound`, { timeout: 300_000 }, async () => {
  const plans = fc
    .sample(request, { seed: SEED, numRuns: 3 * REQUESTS })
    .flatMap((one, serial) => plan(one, serial) ?? [])
    .slice(0, REQUESTS);
  expect(plans).toHaveLength(REQUESTS);
  await plane.admin.create(Namespaces, { metadata: { name: namespace } });
  await plane.admin.apply(ServiceAccounts, { metadata: { name: "default", namespace } });
  await mapConcurrently(plans, 8, async (one) => {
    await addNodes(one);
    // No kubelet reports for these Nodes, so the pods tolerate what Kubernetes says about that.
    const health = ["not-ready", "unreachable"].map((state) => ({
      key: `node.kubernetes.io/${state}`,
      operator: "Exists",
    }));
    const pods = one.jobs.flatMap(({ metadata, spec: { parallelism, template } }) =>
      Array.from({ length: parallelism }, (_, index) => ({
        metadata: { ...template.metadata, name: `${metadata.name}-${index}`, namespace },
        spec: { ...template.spec, tolerations: [...template.spec.tolerations, ...health] },
      })),
    );
    const [order] = fc.sample(fc.shuffledSubarray(pods, { minLength: pods.length }), { seed: SEED, numRuns: 1 });
    for (const pod of order) await plane.admin.create(Pods, pod);
  });
  const unbound = async () =>
    (await plane.admin.list(Pods, { namespace, fieldSelector: "spec.nodeName=" })).map(({ metadata, status }) => [
      metadata.name,
      status.conditions?.[0].message,
    ]);
  await expect.poll(unbound, { timeout: 120_000, interval: 1000 }).toEqual([]);
});
