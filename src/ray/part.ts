import type { Part } from "../runtime/index.js";
import { accessController } from "./controllers/access.js";
import { idleController } from "./controllers/idle.js";
import { kueuePauseControllers } from "./controllers/kueue-pause.js";
import { operatorRules, USER_RULES, VIEWER_RULES } from "./controllers/rules.js";
import { type RaySettings, raySettings } from "./controllers/settings.js";
import { clusterWebhook } from "./controllers/webhook.js";

export const part: Part<RaySettings> = {
  name: "ray",
  settings: raySettings,
  install: ({ settings }) => ({ rules: operatorRules(settings()), userRules: USER_RULES, viewerRules: VIEWER_RULES }),
  controllers: (environment) => [
    accessController(environment),
    idleController(environment),
    ...kueuePauseControllers(),
  ],
  webhooks: (environment) => [clusterWebhook(environment)],
};
