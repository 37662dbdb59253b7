import { ConfigMaps } from "../api/core.js";
import { type Account, resolveReference } from "../api/nim.js";
import type { KubeClient } from "../kube/client.js";
import { isTransient } from "../kube/errors.js";
import { keyOf } from "../kube/objects.js";
import { modelsIn } from "../nim/client.js";
import { mapConcurrently } from "../support/async.js";
import { messageOf } from "../support/errors.js";
import type { AccountRow } from "./protocol.js";

export type Catalog = Pick<AccountRow, "models" | "catalogError">;

/** Users may get a catalog but not watch it, so each is read again when its Account changes. */
export function catalogReader(client: KubeClient): (accounts: readonly Account[]) => Promise<Map<string, Catalog>> {
  const known = new WeakMap<Account, Catalog>();
  const read = async (account: Account): Promise<Catalog> => {
    const ref = resolveReference(account, account.status?.nimConfig);
    try {
      const stored = modelsIn(ref && (await client.get(ConfigMaps, ref)).data);
      const models = stored.map(({ name, displayName, shortDescription, latestTag }) => {
        return { name, displayName, shortDescription, latestTag };
      });
      known.set(account, { models });
      return { models };
    } catch (error) {
      const catalog = { models: [], catalogError: messageOf(error) };
      if (!isTransient(error)) known.set(account, catalog);
      return catalog;
    }
  };
  return async (accounts) =>
    new Map(await mapConcurrently(accounts, 8, async (it) => [keyOf(it), known.get(it) ?? (await read(it))] as const));
}
