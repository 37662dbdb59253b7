// Reads an Account and its outputs, as the user.
import { ConfigMaps, type ObjectReference, Secrets } from "../../api/core.js";
import type { ServingRuntime } from "../../api/kserve.js";
import { type Account, Accounts, FORCE_VALIDATION_ANNOTATION, resolveReference } from "../../api/nim.js";
import { Templates } from "../../api/template.js";
import type { KubeClient } from "../../kube/client.js";
import { type Condition, findCondition } from "../../kube/conditions.js";
import { keyOf, type ObjectRef, refOf } from "../../kube/objects.js";
import { parseDocuments } from "../../support/documents.js";
import { InvalidInputError, SlipwayError } from "../../support/errors.js";
import { valueAt } from "../../support/json.js";
import { nearest } from "../../support/nearest.js";
import { modelsIn, type NimModel } from "../model.js";
import { RUNTIME_FIELD } from "../serving-runtime.js";

function overall(account: Account): Condition | undefined {
  return findCondition(account.status?.conditions, "AccountStatus");
}

async function findAccount(client: KubeClient, key: string | undefined): Promise<Account> {
  const { namespace } = client;
  const accounts = key
    ? [await client.get(Accounts, { namespace, ...refOf(key) })]
    : await client.list(Accounts, { namespace });
  const account = accounts.find((candidate) => overall(candidate)?.status === "True") ?? accounts[0];
  if (!account) {
    throw new SlipwayError(`namespace ${namespace} has no NIM Account`, {
      hint: "Create one, or name another with --account NAMESPACE/NAME.",
    });
  }
  return account;
}

/** Returns the Account, as NAMESPACE/NAME. */
export async function requestCheck(client: KubeClient, key: string | undefined): Promise<string> {
  const account = await findAccount(client, key);
  const annotations = { [FORCE_VALIDATION_ANNOTATION]: new Date().toISOString() };
  await client.patch(Secrets, outputOf(account, account.spec?.apiKeySecret, "key Secret"), {
    metadata: { annotations },
  });
  return keyOf(account);
}

export async function readyAccount(client: KubeClient, key: string | undefined): Promise<Account> {
  const account = await findAccount(client, key);
  if (overall(account)?.status === "True") return account;
  throw new SlipwayError(
    `the Account ${keyOf(account)} is not ready: ${overall(account)?.message ?? "the operator has not seen it yet"}`,
  );
}

function outputOf(account: Account, reference: ObjectReference | undefined, what: string): ObjectRef {
  const ref = resolveReference(account, reference);
  if (!ref) throw new SlipwayError(`the Account ${keyOf(account)} names no ${what}`);
  return ref;
}

export async function readModels(client: KubeClient, account: Account): Promise<NimModel[]> {
  return modelsIn((await client.get(ConfigMaps, outputOf(account, account.status?.nimConfig, "catalog"))).data);
}

export async function readRuntime(client: KubeClient, account: Account): Promise<ServingRuntime> {
  const reference = account.status?.runtimeTemplate;
  const ref = outputOf(account, reference, "runtime");
  const [runtime] =
    reference?.kind === ConfigMaps.kind
      ? parseDocuments((await client.get(ConfigMaps, ref)).data?.[RUNTIME_FIELD] ?? "", `ConfigMap ${keyOf(ref)}`)
      : ((await client.get(Templates, ref)).objects ?? []);
  if (!Array.isArray(valueAt(runtime, ["spec", "containers"])))
    throw new SlipwayError(`${keyOf(ref)} holds no ServingRuntime`);
  return runtime as ServingRuntime;
}

export function searchModels(models: readonly NimModel[], search = ""): NimModel[] {
  const words = search.toLowerCase().split(/\s+/);
  return models.filter(({ name, displayName, shortDescription, namespace }) => {
    const text = [name, displayName, shortDescription, namespace].join(" ").toLowerCase();
    return words.every((word) => text.includes(word));
  });
}

/** Finds a name among real ones, or lists the nearest. */
export function requireName(what: string, name: string, names: readonly string[]): void {
  if (names.includes(name)) return;
  const containing = names.filter((candidate) => candidate.includes(name.toLowerCase()));
  const close = [...new Set([...containing, ...nearest(name, names, 5)])];
  const offer = (close.length > 0 ? close : names).slice(0, 5).join(", ");
  throw new InvalidInputError(
    `there is no ${what} "${name}". ${close.length > 0 ? "Nearest" : "There are, for example"}: ${offer}`,
  );
}
