import { defineConfig } from "vitest/config";

const onControlPlane = {
  // A worker keeps its modules, and so its control planes, from file to file.
  isolate: false,
  testTimeout: 90_000,
  hookTimeout: 180_000,
  expect: { poll: { timeout: 30_000, interval: 125 } },
};

// These take minutes between them, and a change rarely breaks only them. CI runs them after `npm test`.
const SLOW = [
  "capacity/{model,scheduler}",
  "install/{helm,uninstall}",
  "operator/{high-availability,odd-objects}",
  "runtime/{manager,watch-faults}",
  "sandbox/{command,control-plane,kuberay,operator}",
].map((name) => `test/integration/${name}.test.ts`);

// Between them these write each kind of another project, so a conformance run repeats them on its real CRDs.
const ALSO_ON_REAL_CRDS = [
  "capacity/{backends,main-job}",
  "mesh/{features,sail}",
  "nim/deploy",
  "numa/platforms",
  "ray/{kubernetes,kueue}",
].map((name) => `test/integration/${name}.test.ts`);

// Integration suites that call `describeWithPeers`.
const ALSO_ON_PEERS = [
  "test/integration/capacity/{backends,kueue}.test.ts",
  "test/integration/ray/{changes,clusters,old-kuberay,safe-defaults}.test.ts",
  "test/e2e/ray.test.ts",
];

export default defineConfig({
  test: {
    // Each worker runs a control plane, which keeps a core busy.
    maxWorkers: 2,
    projects: [
      {
        test: {
          name: "unit",
          include: ["src/**/*.test.ts", "test/docs/*.test.ts"],
          isolate: false,
          testTimeout: 30_000,
        },
      },
      {
        test: {
          name: "integration",
          include: ["test/integration/**/*.test.ts", "test/contracts/*.test.ts"],
          exclude: SLOW,
          ...onControlPlane,
        },
      },
      { test: { name: "slow", include: SLOW, ...onControlPlane } },
      {
        test: {
          name: "e2e",
          include: ["test/e2e/**/*.test.ts"],
          ...onControlPlane,
          testTimeout: 300_000,
          // Ray's head gives up if it starts too slowly, so these have the machine to themselves.
          fileParallelism: false,
          sequence: { groupOrder: 1 },
        },
      },
      {
        test: {
          name: "peers",
          include: ["test/{contracts,peers}/*.test.ts", ...ALSO_ON_PEERS],
          provide: { realPeers: true },
          ...onControlPlane,
          // Real controllers retry slowly: Cluster API looks at a drain every 20 seconds.
          expect: { poll: { timeout: 90_000, interval: 100 } },
          testTimeout: 300_000,
        },
      },
      {
        test: {
          name: "node",
          include: ["test/node/*.test.ts"],
          ...onControlPlane,
          testTimeout: 300_000,
          fileParallelism: false,
        },
      },
      { test: { name: "browser", include: ["test/browser/*.test.ts"], ...onControlPlane } },
      { test: { name: "package", include: ["test/package/*.test.ts"], ...onControlPlane, testTimeout: 600_000 } },
      {
        test: {
          name: "bench",
          include: ["bench/*.bench.ts"],
          // Where this is set, as behind a company's proxy, Node.js parses all its root certificates at every start.
          env: { NODE_EXTRA_CA_CERTS: "" },
          ...onControlPlane,
          testTimeout: 3_600_000,
          fileParallelism: false,
        },
      },
      { test: { name: "upgrade", include: ["test/upgrade/*.test.ts"], ...onControlPlane, testTimeout: 300_000 } },
      { test: { name: "python", include: ["test/python/*.test.ts"], ...onControlPlane, testTimeout: 1_200_000 } },
      { test: { name: "soak", include: ["test/soak/*.test.ts"], ...onControlPlane } },
      {
        test: {
          name: "conformance",
          include: ["test/conformance/**/*.test.ts", ...ALSO_ON_REAL_CRDS],
          ...onControlPlane,
        },
      },
    ],
  },
});
