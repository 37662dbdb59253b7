import type { Part } from "../runtime/index.js";
import { accessController } from "./controllers/access.js";
import { operatorRules, USER_RULES, VIEWER_RULES } from "./controllers/rules.js";
import { type RaySettings, raySettings } from "./controllers/settings.js";

export const part: Part<RaySettings> = {
  name: "ray",
  settings: raySettings,
  install: () => ({ rules: operatorRules(), userRules: USER_RULES, viewerRules: VIEWER_RULES }),
  controllers: (environment) => [accessController(environment)],
};
