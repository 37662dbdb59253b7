// What a bare control plane and a sandbox both offer to tests.
import { randomBytes } from "node:crypto";
import { afterAll, afterEach, beforeEach, type TestContext } from "vitest";
import { Namespaces } from "../../src/api/core.js";
import type { CustomResourceDefinition } from "../../src/api/crd.js";
import { KubeClient } from "../../src/kube/client.js";
import type { ControlPlane } from "../../src/sandbox/control-plane/control-plane.js";
import { installCrds } from "../../src/sandbox/crds.js";
import { addUser } from "../../src/sandbox/users.js";
import { realCrdDirectory } from "./conformance.js";
import { type Run, type RunOptions, type RunResult, runCli, runKubectl } from "./run.js";

export interface Actor {
  readonly user: string;
  readonly client: KubeClient;
  readonly kubeconfig: string;
  cli(args: readonly string[], options?: RunOptions): Run;
  kubectl(args: readonly string[], options?: RunOptions): Promise<RunResult>;
}

/** A namespace, and a user who holds only ClusterRole `slipway-user` in it. */
export interface Tenant extends Actor {
  readonly namespace: string;
}

export interface TestCluster {
  /**
   * A fresh namespace and its user, whose workloads are removed after the test. A concurrent test passes its context for that;
   * otherwise, and in `beforeAll`, it lasts until the suite ends.
   */
  tenant(context?: TestContext, options?: { namespace?: string }): Promise<Tenant>;
  /** A user with no rights at all. */
  user(name: string, groups?: readonly string[]): Promise<Actor>;
  /** The built CLI, as the admin. */
  cli: Actor["cli"];
  kubectl: Actor["kubectl"];
  /** Installs CRDs and waits for them. A conformance run takes the real ones instead. */
  installCrds(crds: readonly CustomResourceDefinition[]): Promise<void>;
}

export function uniqueName(prefix: string): string {
  return `${prefix}-${randomBytes(4).toString("hex")}`;
}

/** Registers the hooks that remove tenants. `vacate` removes a namespace's workloads. */
export function useTenants(plane: () => ControlPlane, vacate?: (namespace: string) => Promise<void>): TestCluster {
  const cleanups: Array<() => unknown> = [];
  const cleanFrom = (start: number) => Promise.all(cleanups.splice(start).map((cleanup) => cleanup()));
  let beforeTest = 0;
  beforeEach(() => {
    beforeTest = cleanups.length;
  });
  afterEach(async ({ task }) => void (task.concurrent || (await cleanFrom(beforeTest))));
  afterAll(async () => void (await cleanFrom(0)));

  const actor = async (user: string, kubeconfig: string): Promise<Actor> => {
    const client = await KubeClient.connect({ kubeconfig });
    cleanups.push(() => client.close());
    return { user, kubeconfig, client, ...commandsFor(() => kubeconfig) };
  };
  return {
    ...commandsFor(() => plane().adminKubeconfig),
    installCrds: (crds) => installCrds(plane().admin, crds, realCrdDirectory),
    user: async (user, groups) => actor(user, await plane().writeKubeconfig(uniqueName("user"), { user, groups })),
    async tenant(context, { namespace: named } = {}) {
      const namespace = named ?? uniqueName("t");
      const user = `${namespace}-user`;
      const kubeconfig = await addUser(plane(), user, namespace);
      const remove = async () => {
        await vacate?.(namespace);
        // Deleting a namespace costs the API server hundreds of requests, so it is done only to free a name.
        if (!named) return;
        // A second delete of a namespace that is being emptied is a conflict.
        const stored = await plane().admin.find(Namespaces, { name: namespace });
        if (stored && !stored.metadata.deletionTimestamp) await plane().admin.delete(Namespaces, stored);
      };
      if (context) context.onTestFinished(remove);
      else cleanups.push(remove);
      return { namespace, ...(await actor(user, kubeconfig)) };
    },
  };
}

function commandsFor(kubeconfig: () => string): Pick<Actor, "cli" | "kubectl"> {
  return {
    cli: (args, options) => runCli(args, { kubeconfig: kubeconfig(), ...options }),
    kubectl: (args, options) => runKubectl(args, { kubeconfig: kubeconfig(), ...options }),
  };
}
