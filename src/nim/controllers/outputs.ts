import { type ConfigMap, ConfigMaps, type ObjectReference, Secrets } from "../../api/core.js";
import type { Account } from "../../api/nim.js";
import { Templates } from "../../api/template.js";
import type { Kind } from "../../kube/kind.js";
import { isControlledBy, type KubeObject, type ObjectMeta, type Stored, type StringMap } from "../../kube/objects.js";
import { type Change, ensure, type ObjectContext, remove } from "../../runtime/index.js";
import { toYaml } from "../../support/documents.js";
import { pullSecretContent } from "../pull-secret.js";
import { baseRuntime, MANAGED_LABEL, RUNTIME_FIELD } from "../serving-runtime.js";
import { ConfigMapChanges, SecretChanges, TemplateChanges } from "./views.js";

/**
 * The upstream controller's field manager, so that fields which it set and we do not are removed from adopted objects.
 */
const fieldManager = "nim-account-controller";

export interface Output<T extends KubeObject = KubeObject> {
  readonly kind: Kind<T>;
  readonly field: "nimConfig" | "runtimeTemplate" | "nimPullSecret";
  readonly suffix: string;
}

export const CATALOG = { kind: ConfigMaps, field: "nimConfig", suffix: "cm" } satisfies Output;
export const TEMPLATE = { kind: Templates, field: "runtimeTemplate", suffix: "template" } satisfies Output;
export const RUNTIME_CONFIG_MAP = { kind: ConfigMaps, field: "runtimeTemplate", suffix: "runtime" } satisfies Output;
export const PULL_SECRET = { kind: Secrets, field: "nimPullSecret", suffix: "pull" } satisfies Output;
const OUTPUTS: readonly Output[] = [CATALOG, TEMPLATE, RUNTIME_CONFIG_MAP, PULL_SECRET];

export function defaultName({ metadata }: Account, { suffix }: Output): string {
  return `${metadata.name}-${suffix}`;
}

/** An output keeps the name that the status already gives it, which for old Accounts is not the default. */
export function referenceTo(account: Account, output: Output): ObjectReference & { name: string } {
  const { namespace } = account.metadata;
  const { apiVersion, kind } = output.kind;
  const known = account.status?.[output.field];
  const isOurs = known?.name && (known.namespace || namespace) === namespace && (known.kind || kind) === kind;
  return { apiVersion, kind, namespace, name: (isOurs && known.name) || defaultName(account, output) };
}

function metadataFor(account: Account, output: Output, annotations?: StringMap): ObjectMeta {
  const { name, namespace } = referenceTo(account, output);
  return { name, namespace, labels: MANAGED_LABEL, annotations };
}

export function ensureCatalog(account: Account, data: ConfigMap["data"], annotations: StringMap): Change {
  return ensure(ConfigMapChanges, { metadata: metadataFor(account, CATALOG, annotations), data }, { fieldManager });
}

export function ensureRuntime(account: Account, output: Output, airGapped: boolean): Change {
  const runtime = baseRuntime({ airGapped });
  if (output !== TEMPLATE) {
    return ensure(
      ConfigMapChanges,
      { metadata: metadataFor(account, output), data: { [RUNTIME_FIELD]: toYaml(runtime) } },
      { fieldManager },
    );
  }
  const annotations = { "opendatahub.io/apiProtocol": "REST", "opendatahub.io/modelServingSupport": '["single"]' };
  return ensure(
    TemplateChanges,
    { metadata: metadataFor(account, output, annotations), objects: [runtime] },
    { fieldManager },
  );
}

export function ensurePullSecret(account: Account, key: string): Change {
  return ensure(
    SecretChanges,
    { metadata: metadataFor(account, PULL_SECRET), ...pullSecretContent(key) },
    { fieldManager },
  );
}

/** Deletes these outputs where this very Account owns them. An admin's object of the same name stays. */
export async function removeOutputs(
  account: Stored<Account>,
  { cache, apply }: ObjectContext<Account>,
  outputs: readonly Output[] = OUTPUTS,
): Promise<void> {
  const views = [ConfigMapChanges, SecretChanges, TemplateChanges];
  const changes = outputs.flatMap((output) => {
    const source = views.find(({ kind }) => kind === output.kind.kind);
    const names = [referenceTo(account, output).name, defaultName(account, output)];
    const found = [...new Set(names)].flatMap(
      (name) => (source && cache.get(source, { name, namespace: account.metadata.namespace })) ?? [],
    );
    return found.filter((object) => isControlledBy(object, account)).map((object) => remove(output.kind, object));
  });
  await apply(changes);
}
