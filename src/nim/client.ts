import type { KubeClient } from "../kube/client.js";
import { readModels, readyAccount, requestCheck, searchModels } from "./client/account.js";
import { cache, readProfiles } from "./client/cache.js";
import { deploy } from "./client/deploy.js";
import { list } from "./client/list.js";
import type { Nim, NimCheckOptions, NimCheckResult } from "./client/types.js";
import { undeploy } from "./client/undeploy.js";
import { waitUntilReady } from "./client/wait.js";

export { modelStatuses } from "./client/state.js";
export type * from "./client/types.js";
export { modelsIn } from "./model.js";

export function createNim(kube: KubeClient): Nim {
  return {
    async models({ account, search, signal } = {}): ReturnType<Nim["models"]> {
      const client = kube.with({ signal });
      return searchModels(await readModels(client, await readyAccount(client, account)), search);
    },
    profiles: (options) => readProfiles(kube.with({ signal: options.signal }), options),
    cache: (options) => cache(kube.with({ signal: options.signal }), options),
    list: ({ signal } = {}) => list(kube.with({ signal })),
    recheck: ({ account, signal } = {}) => requestCheck(kube.with({ signal }), account),
    deploy: (options) => deploy(kube.with({ signal: options.signal }), options),
    waitUntilReady: (name, options = {}) => waitUntilReady(kube.with({ signal: options.signal }), name, options),
    undeploy: (name, options = {}) => undeploy(kube.with({ signal: options.signal }), name, options),
  };
}

/**
 * Checks an NGC key with the calls that the operator would make to NVIDIA. It needs no cluster. A check that fails is
 * reported in its result, and does not throw.
 *
 * @example
 * for (const { check, result, message } of await checkNimKey({ key })) console.log(check, result, message);
 */
export async function checkNimKey(options: NimCheckOptions): Promise<NimCheckResult[]> {
  const { check } = await import("./client/check.js");
  return check(options);
}
