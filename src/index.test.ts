import { expect, it } from "vitest";
import * as sdk from "./index.js";

// A name on this list is a promise. Add to it on purpose, and never take one away.
it("exports exactly these values", () => {
  expect(Object.keys(sdk).sort()).toEqual([
    "ApiError",
    "ConnectionError",
    "DashboardError",
    "InvalidInputError",
    "MissingApiError",
    "RayClusterError",
    "SlipwayError",
    "TimeoutError",
    "checkNimKey",
    "connect",
    "connectJobs",
  ]);
});
