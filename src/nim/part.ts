import { ConfigMaps, PersistentVolumeClaims, Secrets } from "../api/core.js";
import { InferenceServices, ServingRuntimes } from "../api/kserve.js";
import { Accounts } from "../api/nim.js";
import { DataScienceClusterVersions, DscInitializationVersions } from "../api/open-data-hub.js";
import { Pods } from "../api/pod.js";
import { allow, MANAGE, READ, SubjectAccessReviews } from "../api/rbac.js";
import { Templates } from "../api/template.js";
import { Jobs } from "../api/workloads.js";
import type { Part } from "../runtime/index.js";
import { accountController } from "./controllers/controller.js";
import { accountCrd } from "./crd.js";
import { type NimSettings, nimSettings } from "./settings.js";
import { accountWebhook } from "./webhook.js";

export const part: Part<NimSettings> = {
  name: "nim",
  settings: nimSettings,
  install: () => ({
    crds: [accountCrd()],
    rules: [
      allow([...READ, "patch"], Accounts),
      allow(["patch"], Accounts, { subresource: "status" }),
      allow(["update"], Accounts, { subresource: "finalizers" }),
      ...[Secrets, ConfigMaps, Templates].map((kind) => allow(MANAGE, kind)),
      ...[...DataScienceClusterVersions.slice(0, 1), ...DscInitializationVersions.slice(0, 1)].map((kind) =>
        allow(READ, kind),
      ),
      allow(["create"], SubjectAccessReviews),
    ],
    userRules: [
      allow([...MANAGE, "update"], Accounts),
      allow([...READ, "create", "delete"], ServingRuntimes),
      allow([...READ, "create", "patch", "delete"], InferenceServices),
      allow(["get", "create", "patch", "delete"], Secrets),
      allow(["get", "create", "patch", "delete"], PersistentVolumeClaims),
      // Users who may create a ServingRuntime can already run any pod, so Jobs give them no new power.
      allow([...READ, "create", "delete"], Jobs),
      allow(READ, Pods),
      allow(["get"], Pods, { subresource: "log" }),
      ...[ConfigMaps, Templates].map((kind) => allow(["get"], kind)),
    ],
    viewerRules: [allow(READ, Accounts)],
  }),
  controllers: (environment) => [accountController(environment)],
  webhooks: () => [accountWebhook],
};
