import type { TestContext } from "vitest";
import { CoreEvents, Namespaces } from "../../../src/api/core.js";
import { featuresOf, KfDefs, kfDefState, OssmResourceTrackers } from "../../../src/api/kfdef.js";
import { waitForObject } from "../../../src/kube/wait.js";
import type { TestSandbox } from "../../support/index.js";

export const MESH = { parts: ["mesh"], settings: { mesh: { retryDelay: "500ms" } } };
export const SLOW = { timeout: 60_000, interval: 100 };

/** A namespace for one KfDef, with names for a mesh of its own. All of it goes after the test. */
export async function kfDefTenant(box: TestSandbox, context: TestContext) {
  const tenant = await box.tenant(context);
  const { namespace } = tenant;
  const ref = (name: string) => ({ name, namespace });
  const self = ref("platform");
  const mesh = { name: namespace, namespace: `${namespace}-mesh` };
  const auth = { namespace: `${namespace}-auth` };
  const state = async () => kfDefState(await box.admin.get(KfDefs, self));
  const gone = () => waitForObject(box.admin, KfDefs, self, (kfdef) => !kfdef, { what: "deletion", timeoutMs: 60_000 });
  const remove = async () => {
    await box.admin.delete(KfDefs, self);
    await gone();
  };
  context.onTestFinished(async () => {
    await remove();
    for (const name of [mesh.namespace, auth.namespace]) {
      const left = await box.admin.find(Namespaces, { name });
      if (left && !left.metadata.deletionTimestamp) await box.admin.delete(Namespaces, left);
    }
  });

  const submit = (spec) => box.admin.apply(KfDefs, { metadata: self, spec });
  const reaches = (phase: string, reason?: string, message: RegExp = /./) =>
    context.expect.poll(state, SLOW).toEqual({
      phase,
      reason: reason ?? context.expect.any(String),
      message: context.expect.stringMatching(message),
    });
  const available = async () => {
    const { generation } = (await box.admin.get(KfDefs, self)).metadata;
    await reaches("Available", "Kubeflow Deployment completed", new RegExp(`^generation ${generation} `));
  };
  return {
    ...tenant,
    ...{ ref, self, mesh, auth, state, gone, remove, submit, reaches, available },
    inMesh: (name: string) => ({ name, namespace: mesh.namespace }),
    plugin: (meshFields = {}, authorino = {}) => ({ mesh: { ...mesh, ...meshFields }, auth: { ...auth, authorino } }),
    install: (spec) => submit(spec).then(available),
    features: async () => featuresOf({ metadata: self }, await box.admin.list(OssmResourceTrackers)),
    events: async () => (await box.admin.list(CoreEvents, { namespace })).map(({ reason }) => reason),
  };
}
