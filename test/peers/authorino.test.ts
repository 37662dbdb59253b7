import { it } from "vitest";
import { ServiceAccounts, Services } from "../../src/api/core.js";
import { allow, RoleBindings, Roles } from "../../src/api/rbac.js";
import { objectPath } from "../../src/kube/kind.js";
import { kfDefTenant, MESH } from "../integration/mesh/fixtures.js";
import { specOf } from "../integration/mesh/repos.js";
import { describeWithPeers, useSandbox } from "../support/index.js";
import { AUTHORINO, askAuthorino } from "../support/peers/authorino.js";

describeWithPeers("the dashboard's AuthConfig", [AUTHORINO], (peers) => {
  const box = useSandbox({ ...MESH, platform: "kubernetes", peers });

  it("takes the cluster's ordinary tokens, and counts a right that comes from a group", async (context) => {
    const { expect } = context;
    const t = await kfDefTenant(box, context);
    const plugin = t.plugin({ installationMode: "minimal", domain: "example.test" });
    await t.install(specOf("file:manifests", ["odh-dashboard"], plugin));
    const account = await box.admin.create(ServiceAccounts, { metadata: t.ref("caller") });
    const path = objectPath(ServiceAccounts, account.metadata, "token");
    const ask = async (audiences = []) => {
      const { status } = await box.admin.request({ method: "POST", path, body: { spec: { audiences } } });
      return askAuthorino({ host: `${t.namespace}.example.test`, authorization: `Bearer ${status.token}` });
    };

    await expect.poll(ask).toBe(403);
    await box.admin.create(Roles, { metadata: t.ref("visitors"), rules: [allow(["get"], Services)] });
    await box.admin.create(RoleBindings, {
      metadata: t.ref("visitors"),
      roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "Role", name: "visitors" },
      subjects: [{ kind: "Group", name: `system:serviceaccounts:${t.namespace}` }],
    });
    await expect.poll(ask).toBe(200);
    expect([await ask(["another-service"]), await askAuthorino({ host: `${t.namespace}.example.test` })]).toEqual([
      401, 401,
    ]);
  });
});
