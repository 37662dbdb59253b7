import { type ConfigMap, ConfigMaps } from "../../api/core.js";
import { resolveReference } from "../../api/nim.js";
import { isConditionTrue } from "../../kube/conditions.js";
import { isControlledBy, keyOf, type Stored } from "../../kube/objects.js";
import { timestamp } from "../../kube/time.js";
import { NotOwnedError } from "../../runtime/index.js";
import { InvalidInputError } from "../../support/errors.js";
import { digest } from "../../support/json.js";
import type { NimModel } from "../model.js";
import { NgcUnavailableError } from "../ngc/errors.js";
import { type Answers, fetchModels } from "../ngc/key.js";
import { assembleCatalog, parseModelList, SEAL_ANNOTATION, sealOf } from "./catalog-data.js";
import { failed, passed, type Verdict } from "./conditions.js";
import { CATALOG, defaultName, ensureCatalog, referenceTo } from "./outputs.js";
import { PROGRESS_MAX_AGE_MS } from "./pacing.js";
import type { Pass } from "./pass.js";
import { refreshDueAt, refreshRate } from "./schedule.js";

const STORED = passed("The catalog is stored");

/** Fetches the catalog after a validation, when due, and when the list or the ConfigMap has changed. */
export async function refreshCatalog(pass: Pass, key: string): Promise<Verdict> {
  const { account, client, pacing, events } = pass;
  const reference = referenceTo(account, CATALOG);
  const listRef = resolveReference(account, account.spec?.modelListConfig);
  const wanted = listRef ? parseModelList(listRef, await client.find(ConfigMaps, listRef)) : [];
  const existing = await client.find(ConfigMaps, reference);
  if (existing && !isControlledBy(existing, account)) {
    throw new NotOwnedError(`ConfigMap ${keyOf(existing)} already exists and does not belong to this Account`);
  }
  pass.status.nimConfig = existing && reference;

  const intact = existing?.metadata.annotations?.[SEAL_ANNOTATION] === sealOf(wanted, existing?.data);
  const wasWell = isConditionTrue(account.status?.conditions, "ConfigMapUpdate");
  const urgent = !intact || !wasWell || pass.status.lastSuccessfulValidation !== undefined;
  if (!urgent && !pacing.models.isUnfinished && pass.now() < refreshDueAt(account)) {
    pass.wakeAt(refreshDueAt(account));
    return STORED;
  }
  // If NVIDIA is down, a catalog that is already stored stays valid.
  const despite = (error: Error): Verdict =>
    error instanceof NgcUnavailableError && existing ? STORED : failed(error.message);
  const inputs = digest([key, wanted, pacing.forced?.revision]);
  const standing = pacing.refresh.standing(inputs, pass.now());
  if (standing) {
    pass.wakeAt(standing.notBefore);
    return despite(standing.error);
  }
  if (!urgent && !pass.mayDoRoutineWork()) return STORED;

  const answers = pacing.models.resume(inputs, PROGRESS_MAX_AGE_MS);
  const answered = answers.size;
  const retryLater = (error: Error): void => {
    // Partial results are kept only after a rate limit. Otherwise one model that always fails would stop the rest from
    // ever being refreshed.
    if (!(error instanceof NgcUnavailableError && error.retryAfterMs !== undefined)) pacing.models.finish();
    // An attempt that got further than the last resets the back-off.
    else if (answers.size > answered) pacing.refresh.succeeded();
    const reason = error instanceof NgcUnavailableError ? "NvidiaUnavailable" : "CatalogNotStored";
    events.warning(account, reason, `Cannot refresh the whole catalog: ${error.message}`);
    pass.wakeAt(pacing.refresh.failed(inputs, error, pass));
  };
  try {
    const gap = await fetchAndStore(pass, key, wanted, existing, answers);
    pass.status.nimConfig = reference;
    if (gap) retryLater(gap);
    else {
      pass.status.lastSuccessfulConfigRefresh = timestamp();
      pacing.refresh.succeeded();
      pacing.models.finish();
      pass.wakeAt(refreshDueAt({ ...account, status: pass.status }));
    }
    return STORED;
  } catch (error) {
    if (!(error instanceof NgcUnavailableError || error instanceof InvalidInputError)) throw error;
    retryLater(error);
    return despite(error);
  }
}

async function fetchAndStore(
  pass: Pass,
  key: string,
  wanted: readonly string[],
  existing: Stored<ConfigMap> | undefined,
  answers: Answers<NimModel>,
): Promise<Error | undefined> {
  const { account, client, signal } = pass;
  const { ngc, catalog } = await pass.nvidia();
  const all = await catalog.get(refreshRate(account.spec?.nimConfigRefreshRate), signal);
  const entries = all.filter(({ name }) => wanted.length === 0 || wanted.includes(name));
  const { data, gap } = assembleCatalog(await fetchModels(ngc, key, entries, signal, answers), existing?.data);

  // Apply cannot remove an entry that someone else added.
  const strays = Object.keys(existing?.data ?? {}).filter((name) => !Object.hasOwn(data, name));
  if (existing && strays.length > 0)
    await client.patch(ConfigMaps, existing, { data: Object.fromEntries(strays.map((name) => [name, null])) });
  await pass.apply([ensureCatalog(account, data, { [SEAL_ANNOTATION]: sealOf(wanted, data) })]);
  return gap;
}

/**
 * Finds the catalog that an admin wrote. One that is left from before the cluster was air-gapped is used only if there
 * is no other.
 */
export async function findAirGappedCatalog(
  { account, client, status }: Pass,
  applicationsNamespace: string,
): Promise<Verdict> {
  const name = defaultName(account, CATALOG);
  const namespaces = [...new Set([account.metadata.namespace, applicationsNamespace])];
  const found = await Promise.all(namespaces.map((namespace) => client.find(ConfigMaps, { name, namespace })));
  const chosen = found.find((configMap) => configMap && !isControlledBy(configMap, account)) ?? found[0];
  status.nimConfig = chosen && { apiVersion: "v1", kind: "ConfigMap", name, namespace: chosen.metadata.namespace };
  if (chosen) return passed(`Air-gapped: the catalog is ConfigMap ${keyOf(chosen)}`);
  return failed(`Air-gapped: an administrator must create the ConfigMap ${name} in ${namespaces.join(" or ")}`);
}
