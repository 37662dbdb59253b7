import { expect, it } from "vitest";
import { routeRule } from "./routes.js";

it.for([
  ["edge", undefined, 30_000, 3_600_000],
  ["edge", "10m", 600_000, 3_600_000],
  ["edge", "1500", 1500, 3_600_000],
  ["edge", "1m30s", 30_000, 3_600_000],
  ["passthrough", "5s", 5000, 5000],
])("times out an %s Route annotated with %s", ([termination, timeout, request, tunnel]) => {
  const metadata = { name: "web", annotations: { "haproxy.router.openshift.io/timeout": timeout } };
  const route = { metadata, spec: { to: { name: "web" }, tls: { termination } } };
  expect(routeRule({ route, host: "web" }).timeoutMs).toEqual({ request, tunnel });
});
