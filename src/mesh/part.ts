import { KfDefs } from "../api/kfdef.js";
import { OAUTH_DISCOVERY_PATH } from "../api/openshift-login.js";
import { allow, READ } from "../api/rbac.js";
import { type Controller, type Part, Signatures, signingWebhooks } from "../runtime/index.js";
import { kfDefController } from "./controllers/controller.js";
import { wasActedOn } from "./controllers/trust.js";
import { meshCrds } from "./crds.js";
import { OIDC_DISCOVERY_PATH } from "./features/identity.js";
import { type MeshSettings, meshSettings } from "./settings.js";
import { kfDefWebhook } from "./webhook.js";

export const part: Part<MeshSettings> = {
  name: "mesh",
  settings: meshSettings,
  isolated: true,
  install: () => ({
    crds: meshCrds(),
    rules: [
      // Manifests hold any kind, roles and bindings included. No shorter list would be less than cluster-admin.
      { apiGroups: ["*"], resources: ["*"], verbs: ["*"] },
      { nonResourceURLs: [OAUTH_DISCOVERY_PATH, OIDC_DISCOVERY_PATH], verbs: ["get"] },
    ],
    viewerRules: [allow(READ, KfDefs)],
  }),
  controllers(environment): Controller[] {
    const signatures = new Signatures(KfDefs, environment.namespace);
    return [kfDefController(environment, signatures), signatures.acceptor(wasActedOn)];
  },
  webhooks: ({ namespace }) => signingWebhooks(new Signatures(KfDefs, namespace), kfDefWebhook, ({ spec }) => spec),
};
