import type { Part } from "../runtime/index.js";
import { accessController } from "./controllers/access.js";
import { authorityController } from "./controllers/authority.js";
import { idleController } from "./controllers/idle.js";
import { keptLogController } from "./controllers/kept-logs.js";
import { kueuePauseControllers } from "./controllers/kueue-pause.js";
import { leaseControllers } from "./controllers/leases.js";
import { operatorRules, userRules, VIEWER_RULES } from "./controllers/rules.js";
import { type RaySettings, raySettings } from "./controllers/settings.js";
import { clusterWebhook } from "./controllers/webhook.js";

export const part: Part<RaySettings> = {
  name: "ray",
  settings: raySettings,
  install: ({ settings }) => ({
    rules: operatorRules(settings()),
    userRules: userRules(settings()),
    viewerRules: VIEWER_RULES,
  }),
  controllers: (environment) => [
    accessController(environment),
    authorityController(),
    idleController(environment),
    ...kueuePauseControllers(),
    ...leaseControllers(),
    keptLogController(),
  ],
  webhooks: (environment) => [clusterWebhook(environment)],
};
