import { type Secret, Secrets, secretValue } from "../../api/core.js";
import { ACCOUNT_FINALIZER, type Account, Accounts, API_KEY_FIELD, resolveReference } from "../../api/nim.js";
import { findCondition } from "../../kube/conditions.js";
import { isDeleting, type KubeObject, keyOf, type Stored } from "../../kube/objects.js";
import {
  type CacheReader,
  type Context,
  type Controller,
  defineController,
  type PartEnvironment,
  type Result,
  requeueAt,
  type View,
  watch,
} from "../../runtime/index.js";
import { whenAborted } from "../../support/async.js";
import { jitter } from "../../support/backoff.js";
import { getOrCreate } from "../../support/collections.js";
import type { NimSettings } from "../settings.js";
import { failed, undecided } from "./conditions.js";
import { asksForCheck, clearRequestForCheck } from "./key-step.js";
import { sharedNvidia } from "./nvidia.js";
import { removeOutputs } from "./outputs.js";
import { AccountPacing, RoutineSlots } from "./pacing.js";
import type { Pass } from "./pass.js";
import { reconcileAirGapped, reconcileConnected, withdraw } from "./reconcile.js";
import {
  AirGapSwitches,
  ApplicationNamespaces,
  accountsByKeySecret,
  accountsByModelList,
  accountsByName,
  ConfigMapChanges,
  SecretChanges,
  TemplateChanges,
} from "./views.js";

export function accountController({ namespace, settings }: PartEnvironment<NimSettings>): Controller {
  const nvidia = sharedNvidia(settings);
  const slots = new RoutineSlots();
  const pacings = new Map<string, AccountPacing>();
  const pacingOf = (account: KubeObject): AccountPacing =>
    getOrCreate(pacings, keyOf(account), () => new AccountPacing());
  const platform = [...AirGapSwitches, ...ApplicationNamespaces];

  // Several Accounts can share a Secret, and the first to finish removes the annotation, so the request is noted for
  // all of them at once.
  function noteRequestForCheck(secret: Stored<Secret>, cache: CacheReader): void {
    const revision = secret.metadata.resourceVersion;
    for (const pacing of cache.lookup(accountsByKeySecret, keyOf(secret)).map(pacingOf)) {
      if (pacing.forced?.revision !== revision) pacing.forced = { revision, owed: true };
    }
  }

  async function run(pass: Pass): Promise<void> {
    const { account, cache, client } = pass;
    if (settings().state === "removed") return withdraw(pass, {}, undecided("NIM is turned off on this cluster"));
    const first = oldest(cache.list(Accounts, account.metadata.namespace));
    if (first && first.metadata.uid !== account.metadata.uid) {
      return withdraw(
        pass,
        {},
        failed(`The Account ${first.metadata.name} is older, and a namespace may have only one`),
      );
    }

    const ref = resolveReference(account, account.spec?.apiKeySecret);
    const secret = ref && (await client.find(Secrets, ref));
    const key = secretValue(secret, API_KEY_FIELD)?.trim();
    if (settings().airGapped || singleton(cache, AirGapSwitches)?.airGapped) {
      return reconcileAirGapped(pass, key, singleton(cache, ApplicationNamespaces)?.applicationsNamespace || namespace);
    }
    if (!secret || !key) {
      const problem = secret ? `has no ${API_KEY_FIELD}` : "does not exist";
      return withdraw(
        pass,
        {},
        failed(ref ? `The Secret ${keyOf(ref)} ${problem}` : "spec.apiKeySecret names no Secret"),
      );
    }

    if (asksForCheck(secret)) noteRequestForCheck(secret, cache);
    await reconcileConnected(pass, key);
    if (asksForCheck(secret) && !pass.pacing.forced?.owed) await clearRequestForCheck(pass, secret);
  }

  return defineController(Accounts, {
    name: "nim-account",
    // The deadline is long, because a refresh asks about every model, at a rate that all Accounts share.
    timeoutMs: 15 * 60_000,
    owns: [SecretChanges, ConfigMapChanges, TemplateChanges],
    optional: [TemplateChanges, ...platform],
    watches: [
      watch(Accounts, ({ metadata }, cache) => cache.list(Accounts, metadata.namespace)),
      watch(SecretChanges, (secret, cache) => cache.lookup(accountsByKeySecret, keyOf(secret))),
      watch(ConfigMapChanges, (list, cache) => cache.lookup(accountsByModelList, keyOf(list))),
      watch(ConfigMapChanges, accountsWithCatalogName),
      ...platform.map((source) => watch<KubeObject>(source, (_changed, cache) => cache.list(Accounts))),
    ],
    finalizer: {
      name: ACCOUNT_FINALIZER,
      needed: () => settings().state === "managed",
      cleanup: (account, context) => removeOutputs(account, context),
    },
    background: publishMetrics,
    gone: async (key) => void pacings.delete(key),
    async reconcile(account, context): Promise<Result> {
      const wakeUps: number[] = [];
      const retryDelayMs = settings().retryDelay;
      try {
        await run({
          ...context,
          account,
          retryDelayMs,
          status: {},
          pacing: pacingOf(account),
          nvidia: () => nvidia(context.metrics),
          wakeAt: (time) => void wakeUps.push(time),
          mayDoRoutineWork(): boolean {
            const may = slots.take(keyOf(account));
            if (!may) wakeUps.push(context.now() + jitter(retryDelayMs));
            return may;
          },
        });
      } finally {
        slots.release(keyOf(account));
      }
      return requeueAt(...wakeUps);
    },
  });
}

function oldest(accounts: readonly Stored<Account>[]): Stored<Account> | undefined {
  const order = ({ metadata }: Stored<Account>): string => `${metadata.creationTimestamp} ${metadata.name}`;
  return accounts.filter((account) => !isDeleting(account)).sort((a, b) => (order(a) < order(b) ? -1 : 1))[0];
}

/** The only object of a kind, in the newest version that the cluster serves. */
function singleton<T extends KubeObject>(cache: CacheReader, versions: readonly View<T>[]): Stored<T> | undefined {
  const served = versions.find((version) => cache.serves(version));
  const objects = served ? cache.list(served) : [];
  return objects.length === 1 ? objects[0] : undefined;
}

/**
 * Finds Accounts by a ConfigMap's name. An air-gapped catalog, or someone else's ConfigMap with our name, has no owner
 * reference to go by.
 */
function accountsWithCatalogName({ metadata }: KubeObject, cache: CacheReader): Stored<Account>[] {
  const isUnowned = metadata.ownerReferences === undefined;
  return isUnowned && metadata.name.endsWith("-cm") ? cache.lookup(accountsByName, metadata.name.slice(0, -3)) : [];
}

async function publishMetrics({ cache, metrics, signal }: Context): Promise<void> {
  const gauge = metrics.gauge({
    name: "slipway_nim_account_condition",
    help: "1 for the current status of each condition of an Account.",
    labelNames: ["namespace", "account", "condition", "status"],
  });
  const stop = metrics.onScrape(() => {
    gauge.reset();
    for (const { metadata, status } of cache.list(Accounts)) {
      for (const condition of ["AccountStatus", "APIKeyValidation"]) {
        const value = findCondition(status?.conditions, condition)?.status ?? "Unknown";
        gauge.set({ namespace: metadata.namespace, account: metadata.name, condition, status: value }, 1);
      }
    }
  });
  await whenAborted(signal);
  stop();
  gauge.reset();
}
