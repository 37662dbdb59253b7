import { KfDefs } from "../api/kfdef.js";
import { userMay } from "../api/rbac.js";
import { admit, defineWebhook, deny, type Verdict, type Webhook } from "../runtime/index.js";

/** The operator applies whatever a KfDef renders. Without this check, whoever may write one owns the cluster. */
export const kfDefWebhook: Webhook = defineWebhook(KfDefs, {
  type: "validating",
  name: "kfdefs.mesh.slipway.dev",
  path: "/validate-kfdef-apps-kubeflow-org-v1-kfdef",
  // `signingWebhooks` runs this review for a new KfDef.
  operations: ["UPDATE"],
  coversOwnNamespace: true,
  // Only changes to the spec call the webhook, so finalizers and labels can be edited while the operator is down.
  matchConditions: [{ name: "spec-changes", expression: "object.?spec != oldObject.?spec" }],
  async review({ userInfo }, { client }): Promise<Verdict> {
    if (await userMay(client, userInfo, { verb: "*", group: "*", resource: "*" })) return admit();
    return deny(`a KfDef can apply any object, so it takes cluster-admin rights, which ${userInfo.username} lacks`);
  },
});
