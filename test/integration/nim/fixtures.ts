import { ConfigMaps, Secrets, secretData } from "../../../src/api/core.js";
import { Accounts } from "../../../src/api/nim.js";
import { Templates } from "../../../src/api/template.js";
import { keyInPullSecret } from "../../../src/nim/pull-secret.js";
import type { TestSandbox } from "../../support/sandbox.js";

export const NIM = { parts: ["nim"], settings: { nim: { retryDelay: "100ms", requestsPerSecond: 2000 } } };
export const MODELS = ["llama-3.1-8b-instruct", "mistral-7b-instruct-v0.3", "phi-3-mini-4k-instruct"];

/** A tenant with a key of its own that NGC knows, so that concurrent tests can tell their calls apart. */
export async function nimTenant(sandbox: TestSandbox, context, { legacy = false } = {}) {
  const { admin, ngc } = sandbox;
  const tenant = await sandbox.tenant(context);
  const { namespace } = tenant;
  const key = `${legacy ? "legacy" : "nvapi"}-secret-${namespace}`;
  ngc.keys.add(key);
  const ref = (name) => ({ name, namespace });
  const account = () => admin.get(Accounts, ref("nim"));
  const statuses = async () =>
    Object.fromEntries(((await account()).status?.conditions ?? []).map((c) => [c.type, c.status]));
  const putKey = (value = key) => admin.apply(Secrets, { metadata: ref("key"), data: secretData({ api_key: value }) });
  const create = (spec = {}, name = "nim") =>
    tenant.client.create(Accounts, { metadata: ref(name), spec: { apiKeySecret: { name: "key" }, ...spec } });
  const ready = () => context.expect.poll(statuses).toEqual(conditions("True", "True", "True", "True", "True"));
  const outputs = async () => {
    const kinds = [ConfigMaps, Secrets, ...(sandbox.sandbox.platform === "kubernetes" ? [] : [Templates])];
    const labelSelector = "opendatahub.io/managed=true";
    return (await Promise.all(kinds.map((kind) => admin.list(kind, { namespace, labelSelector })))).flat();
  };
  return {
    ...tenant,
    ...{ key, ref, account, statuses, putKey, create, ready, outputs },
    async setUp(spec = {}) {
      await putKey();
      await create(spec);
      await ready();
    },
    message: async (type) => (await account()).status?.conditions.find((c) => c.type === type).message,
    models: async (name = "nim-cm") => Object.keys((await admin.find(ConfigMaps, ref(name)))?.data ?? {}).sort(),
    pulledKey: async () => keyInPullSecret(await admin.find(Secrets, ref("nim-pull"))),
    calls: (name) => ngc.calls.filter((call) => call.key === key && (!name || call.name === name)),
    force: () =>
      admin.patch(Secrets, ref("key"), {
        metadata: { annotations: { "runtimes.opendatahub.io/nim-force-validation": "" } },
      }),
    /** Answers this tenant's calls in NGC's place. Returns the undo. */
    override(answer) {
      const override = (call) => (call.key?.endsWith(namespace) ? answer(call) : undefined);
      ngc.overrides.add(override);
      return () => ngc.overrides.delete(override);
    },
  };
}

export function conditions(AccountStatus, APIKeyValidation, ConfigMapUpdate, TemplateUpdate, SecretUpdate) {
  return { AccountStatus, APIKeyValidation, ConfigMapUpdate, TemplateUpdate, SecretUpdate };
}
