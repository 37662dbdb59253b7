import fc from "fast-check";
import { expect, it } from "vitest";
import { Failure } from "./outcomes.js";
import { parseDefinition } from "./spec.js";

const parse = (spec) => parseDefinition({ metadata: { name: "odh", namespace: "team" }, spec });
const withPlugin = (spec) => ({ plugins: [{ kind: "KfOssmPlugin", spec }] });
const app = (name, config = {}) => ({ name, kustomizeConfig: { repoRef: { name: "r", path: name }, ...config } });
const withApps = (...applications) => ({ repos: [{ name: "r", uri: "file:x" }], applications });
const withUri = (uri) => ({ repos: [{ name: "r", uri }] });

it("defaults every field of the plugin", () => {
  expect(parse(withPlugin(undefined)).plugin).toEqual({
    mesh: {
      name: "basic",
      namespace: "istio-system",
      installationMode: "pre-installed",
      certificate: { name: "opendatahub-dashboard-cert", generate: true },
    },
    auth: {
      namespace: "auth-provider",
      authorino: {
        name: "authorino-mesh-authz-provider",
        label: { key: "authorino/topic", value: "odh" },
      },
    },
  });
});

it.each([
  [{ mode: "Managed" }, "minimal"],
  [{ mode: "Existing" }, "pre-installed"],
  [{ mode: "Managed", installationMode: "pre-installed" }, "pre-installed"],
  [{ mode: null, installationMode: "minimal" }, "minimal"],
])("reads %j as %s", (mesh, mode) => {
  expect(parse(withPlugin({ mesh })).plugin.mesh.installationMode).toBe(mode);
});

it("counts a repeated application once, and takes values as people write them", () => {
  const config = { overlays: null, parameters: [{ name: "size", value: 2 }], repoRef: { name: "r", path: "./a/" } };
  const { applications } = parse(withApps(app("a", config), app("a")));
  expect(applications).toMatchObject([{ path: "a", overlays: [], parameters: new Map([["size", "2"]]) }]);
});

it.each([
  [withPlugin({ mesh: { installationMode: "full" } }), "mesh.installationMode"],
  [withPlugin({ mesh: { instalationMode: "minimal" } }), "installationMode"],
  [withPlugin({ auth: { name: "keycloak" } }), "auth.name"],
  [withPlugin({ auth: { authorino: { label: "topic" } } }), "auth.authorino.label"],
  [{ plugins: [{ kind: "KfOssmPlugin" }, { kind: "KfOssmPlugin" }] }, "more than one KfOssmPlugin"],
  [{ applications: [app("a")] }, 'no repo is named "r"'],
  [withApps(app("a/../../b")), "path: leaves the repository"],
  [withApps(app("a", { overlays: ["../x"] })), "overlays[0]"],
  [withApps(app("a", { parameters: [{ name: "a", value: "1\nb=2" }] })), "must be one line"],
  [withUri("git@example.com:a/b"), "repos[0].uri: is not an https:"],
  [withUri("https://me:hunter2@example.com/a"), "repos[0].uri: must not hold a user name or password"],
  [withUri("https://example.com/a#sha256=12"), "64 hex digits"],
])("refuses %j", (spec, message) => {
  expect(() => parse(spec)).toThrow(message);
});

it("fails with InvalidSpec or not at all, whatever it is given", () => {
  const anything = fc.jsonValue();
  const specs = fc.oneof(
    anything,
    anything.map(withUri),
    anything.map((mesh) => withPlugin({ mesh })),
    anything.map((parameters) => withApps(app("a", { parameters }))),
  );
  const property = fc.property(specs, (spec) => {
    try {
      return parse(spec).name === "odh";
    } catch (error) {
      return error instanceof Failure && error.reason === "InvalidSpec";
    }
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});
