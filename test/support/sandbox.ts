import { afterAll, beforeAll, expect, vi } from "vitest";
import { Nodes, PersistentVolumeClaims } from "../../src/api/core.js";
import { CustomResourceDefinitions } from "../../src/api/crd.js";
import { Ingresses } from "../../src/api/networking.js";
import { Pods } from "../../src/api/pod.js";
import { PodTemplates } from "../../src/api/provisioning-request.js";
import { DaemonSets, Deployments, Jobs } from "../../src/api/workloads.js";
import { ifVisible } from "../../src/kube/errors.js";
import { collectionPath, defineKind } from "../../src/kube/kind.js";
import type { ControlPlane } from "../../src/sandbox/control-plane/control-plane.js";
import { CRD_FILE_ANNOTATION } from "../../src/sandbox/crds.js";
import type { OperatorChoice } from "../../src/sandbox/operator.js";
import type { OperatorProcess } from "../../src/sandbox/operator-process.js";
import { findProgram } from "../../src/sandbox/programs/find.js";
import { type Sandbox, type SandboxOptions, startSandbox } from "../../src/sandbox/sandbox.js";
import type { StandIns } from "../../src/sandbox/stand-ins/index.js";
import type { StandIn } from "../../src/sandbox/stand-ins/stand-in.js";
import { pause } from "../../src/support/async.js";
import type { JsonObject } from "../../src/support/json.js";
import { type TestCluster, useTenants } from "./cluster.js";
import { realCrdDirectory } from "./conformance.js";
import { crdsOf, type Peer, startPeer } from "./peers/peer.js";
import { scratchDirectory } from "./run.js";

export interface UseSandboxOptions extends OperatorChoice, Pick<SandboxOptions, "platform" | "without"> {
  /** Real controllers to run in place of their stand-ins, as `describeWithPeers` gives them. They imply `dedicated`. */
  peers?: readonly Peer[];
  /** Run real Ray in Ray pods. Default false: they are only marked running. */
  ray?: boolean;
  /** One for this suite alone: for tests that restart servers or remove CRDs. */
  dedicated?: boolean;
}

export interface TestSandbox extends Omit<ControlPlane, "stop">, TestCluster, StandIns {
  readonly sandbox: Sandbox;
  readonly peers: readonly Peer[];
  /** The main operator process: `stop`, `kill`, `start`, `restart`, `log`, `metrics`. */
  readonly operator: OperatorProcess;
  /** Restarts the operator with other parts or settings. */
  deploy(choice: OperatorChoice): Promise<void>;
  /** Lays changes over the running operator's settings, and waits until it has taken or refused them. */
  changeSettings(changes: JsonObject): Promise<void>;
  addReplica(): Promise<OperatorProcess>;
}

// A killed operator's successor leads within seconds, yet a loaded machine does not cost the leader its Lease.
const TEST_SETTINGS = { leaderElection: { leaseDuration: "8s", renewDeadline: "7s", retryPeriod: "1s" } };

// The real CRDs do not cover these, so they stay loose in a conformance run.
const WITHOUT_REAL_CRD = [
  "oauthclients.oauth.openshift.io",
  "ingresses.config.openshift.io",
  "machinehealthchecks.cluster.x-k8s.io",
  "awsmachines.infrastructure.cluster.x-k8s.io",
  "awsmachinetemplates.infrastructure.cluster.x-k8s.io",
  "kubeadmconfigs.bootstrap.cluster.x-k8s.io",
  "kubeadmconfigtemplates.bootstrap.cluster.x-k8s.io",
];

// Workers keep their modules from file to file. These end with the worker.
const shared = new Map<string, Promise<Sandbox>>();

/**
 * A control plane with stand-ins, and a fresh operator for this suite. Call it at the top of a file or suite, and
 * read its fields only inside tests and hooks. Remove any cluster-scoped object that a test makes: a suite that
 * leaves an untainted Node fails.
 */
export function useSandbox(options: UseSandboxOptions = {}): TestSandbox {
  const { platform = "openshift", ray = false, without = [], peers = [] } = options;
  const dedicated = options.dedicated || peers.length > 0;
  let sandbox: Sandbox;
  const deploy = ({ parts, settings }: OperatorChoice) =>
    sandbox.operator.deploy({ parts, settings: { ...TEST_SETTINGS, ...settings } });
  const handle = {
    peers,
    deploy,
    addReplica: () => sandbox.operator.addReplica(),
    get operator() {
      return sandbox.operator.main;
    },
    async changeSettings(changes: JsonObject) {
      const reloads = () => sandbox.operator.main.log().match(/settings (reloaded|are wrong)/g)?.length ?? 0;
      const before = reloads();
      await sandbox.operator.writeSettings(changes);
      while (sandbox.operator.main.running && reloads() === before) await pause(50);
    },
  } as TestSandbox;

  beforeAll(async () => {
    const key = `${platform} ${ray} ${without}`;
    const begin = () => start({ platform, ray, without, peers });
    if (!dedicated && !shared.has(key)) shared.set(key, begin());
    sandbox = await (dedicated ? begin() : (shared.get(key) as Promise<Sandbox>));
    Object.assign(handle, sandbox.plane, sandbox.standIns, { sandbox });
    await deploy(options);
    // Returned, so that it runs after every `afterAll` and after the suite's own clean-ups.
    return () => (dedicated ? sandbox.stop() : expectNoSpareNodes(sandbox));
  });
  afterAll(() => {
    for (const standIn of Object.values<StandIn>(sandbox?.standIns ?? {})) standIn.reset?.();
  });
  return Object.assign(
    handle,
    useTenants(
      () => sandbox.plane,
      (namespace) => vacate(sandbox, namespace),
    ),
  );
}

async function start({ platform, ray, without, peers }: UseSandboxOptions): Promise<Sandbox> {
  // A test that asks for Ray fails without it.
  if (ray) await findProgram("ray");
  const sandbox = await startSandbox({
    directory: scratchDirectory(),
    platform,
    ray,
    crds: realCrdDirectory,
    extraCrds: (await Promise.all(peers.map(crdsOf))).flat(),
    without: [...without, ...peers.flatMap(({ replaces }) => replaces ?? [])],
    parts: [],
  });
  if (realCrdDirectory) {
    const installed = await sandbox.plane.admin.list(CustomResourceDefinitions, { metadataOnly: true });
    const loose = installed.filter(({ metadata }) => !metadata.annotations?.[CRD_FILE_ANNOTATION]);
    const foreign = loose
      .map(({ metadata }) => metadata.name)
      .filter((name) => !name.endsWith(".slipway.dev") && !WITHOUT_REAL_CRD.includes(name));
    expect(foreign, `CRDs that ${realCrdDirectory} does not define`).toEqual([]);
  }
  const children = await Promise.all(peers.map((peer) => startPeer(peer, sandbox)));
  return { ...sandbox, stop: () => Promise.all(children.map((child) => child.kill())).then(sandbox.stop) };
}

/** Deletes what would hold room, a host name or a volume, or show in a later test's list of all namespaces. */
async function vacate({ plane, crds }: Sandbox, namespace: string): Promise<void> {
  const custom = crds
    .filter(({ spec }) => spec.scope === "Namespaced")
    .map(({ spec: { group, versions, names } }) =>
      defineKind(`${group}/${versions[0]?.name}`, names.kind, names.plural),
    );
  const body = { propagationPolicy: "Background" };
  for (const kind of [
    ...custom,
    DaemonSets,
    Deployments,
    Jobs,
    Pods,
    PodTemplates,
    Ingresses,
    PersistentVolumeClaims,
  ]) {
    await ifVisible(plane.admin.request({ method: "DELETE", path: collectionPath(kind, namespace), body }));
  }
}

/** A Node that any pod may use would let a later suite's workload start without the machines that it expects. */
async function expectNoSpareNodes({ plane }: Sandbox): Promise<void> {
  const check = async () => {
    const open = (await plane.admin.list(Nodes)).filter(({ spec }) => !spec?.taints?.length);
    expect(
      open.map(({ metadata }) => metadata.name),
      "Nodes that this suite left open to all",
    ).toEqual(["worker-0"]);
  };
  await vi.waitFor(check, { timeout: 60_000 });
}
