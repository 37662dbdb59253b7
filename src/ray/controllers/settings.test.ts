import { expect, it } from "vitest";
import { raySettings } from "./settings.js";

it("pins the OAuth proxy's image by digest", () => {
  expect(raySettings.parse({}).oauthProxyImage).toMatch(/@sha256:[0-9a-f]{64}$/);
});

it.each([
  [{}, false],
  [{ manageAll: true }, true],
  [{ manageAll: true, rayDashboardOAuthEnabled: false }, false],
])("with %j, the OAuth proxy is allowed: %s", (settings, allowed) => {
  expect(raySettings.parse(settings).rayDashboardOAuthEnabled).toBe(allowed);
});
