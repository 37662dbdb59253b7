import type { KubeClient } from "../kube/client.js";
import { readModels, readyAccount, searchModels } from "./client/account.js";
import { deploy } from "./client/deploy.js";
import type { Nim, NimCheckOptions, NimCheckResult } from "./client/types.js";
import { undeploy } from "./client/undeploy.js";
import { waitUntilReady } from "./client/wait.js";

export type * from "./client/types.js";
export { modelsIn } from "./model.js";

export function createNim(kube: KubeClient): Nim {
  return {
    async models({ account, search, signal } = {}): ReturnType<Nim["models"]> {
      const client = kube.with({ signal });
      return searchModels(await readModels(client, await readyAccount(client, account)), search);
    },
    deploy: (options) => deploy(kube.with({ signal: options.signal }), options),
    waitUntilReady: (name, options = {}) => waitUntilReady(kube.with({ signal: options.signal }), name, options),
    undeploy: (name, options = {}) => undeploy(kube.with({ signal: options.signal }), name, options),
  };
}

/** Checks an NGC key against NVIDIA. It needs no cluster, and gives one result for each check. */
export async function checkNimKey(options: NimCheckOptions): Promise<NimCheckResult[]> {
  const { check } = await import("./client/check.js");
  return check(options);
}
