import { KfDefs } from "../api/kfdef.js";
import { OAUTH_DISCOVERY_PATH } from "../api/openshift-login.js";
import { allow, READ } from "../api/rbac.js";
import type { Part } from "../runtime/index.js";
import { kfDefController } from "./controller/controller.js";
import { meshCrds } from "./crds.js";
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
      { nonResourceURLs: [OAUTH_DISCOVERY_PATH], verbs: ["get"] },
    ],
    viewerRules: [allow(READ, KfDefs)],
  }),
  controllers: (environment) => [kfDefController(environment)],
  webhooks: () => [kfDefWebhook],
};
