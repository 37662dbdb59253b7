import { ConfigMaps, Secrets } from "../api/core.js";
import { Accounts, resolveReference } from "../api/nim.js";
import { userMay } from "../api/rbac.js";
import { isDnsLabel, isDnsSubdomain } from "../kube/names.js";
import { keyOf } from "../kube/objects.js";
import { admit, defineWebhook, deny, type Verdict, type Webhook } from "../runtime/index.js";
import { SHARED_WITH_ANNOTATION } from "./copies.js";

const SHARING = `metadata.?annotations[?"${SHARED_WITH_ANNOTATION}"]`;

/** The operator can read every Secret. Without this check, any editor could have it copy another team's key. */
export const accountWebhook: Webhook = defineWebhook(Accounts, {
  type: "validating",
  name: "accounts.nim.slipway.dev",
  path: "/validate-nim-opendatahub-io-v1-account",
  operations: ["CREATE", "UPDATE"],
  coversOwnNamespace: true,
  // Only these changes call the webhook, so finalizers and labels can be edited while the operator is down.
  matchConditions: [
    {
      name: "spec-or-sharing-changes",
      expression: `oldObject == null || object.?spec != oldObject.?spec || object.${SHARING} != oldObject.${SHARING}`,
    },
  ],
  async review({ operation, namespace, object, userInfo }, { client }): Promise<Verdict> {
    if (operation === "CREATE") {
      const accounts = await client.list(Accounts, { namespace, metadataOnly: true });
      const other = accounts.find(({ metadata }) => metadata.name !== object.metadata.name);
      if (other)
        return deny(`namespace ${namespace} already has the Account ${other.metadata.name}, and may have only one`);
    }
    const references = [
      { field: "apiKeySecret", kind: Secrets, reference: object.spec?.apiKeySecret },
      { field: "modelListConfig", kind: ConfigMaps, reference: object.spec?.modelListConfig },
    ];
    for (const { field, kind, reference } of references) {
      const target = resolveReference({ metadata: { ...object.metadata, namespace } }, reference);
      if (!target) continue;
      if (!isDnsSubdomain(target.name) || !isDnsLabel(target.namespace ?? "")) {
        return deny(`spec.${field}: "${keyOf(target)}" is not the name of a ${kind.kind}`);
      }
      if (!(await userMay(client, userInfo, { verb: "get", group: "", resource: kind.plural, ...target }))) {
        return deny(`spec.${field}: ${userInfo.username} may not read the ${kind.kind} ${keyOf(target)}`);
      }
    }
    return admit();
  },
});
