import { expect, it } from "vitest";
import { selectContext } from "./kubeconfig.js";

const file = (path, name, server, extra = {}) => ({
  path,
  content: {
    "current-context": name,
    contexts: [{ name, context: { cluster: "c", user: "u", namespace: `${name}-ns` } }],
    clusters: [{ name: "c", cluster: { server, "certificate-authority": "ca.crt", ...extra } }],
    users: [{ name: "u", user: { tokenFile: "../token", exec: { command: "aws" } } }],
  },
});
const files = [file("/one/k/config", "dev", "https://one"), file("/two/config", "prod", "https://two")];

it("lets the first file win, and reads paths from where it lies", () => {
  expect(selectContext(files)).toMatchObject({
    server: "https://one",
    namespace: "dev-ns",
    cluster: { "certificate-authority": "/one/k/ca.crt" },
    user: { tokenFile: "/one/token", exec: { command: "aws" } },
  });
});

it("finds a context in a later file", () => expect(selectContext(files, "prod").namespace).toBe("prod-ns"));

it("suggests a context for a mistyped one", () => {
  expect(() => selectContext(files, "prd")).toThrow('no context named "prd". Did you mean "prod"?');
});

it("says when no context is set", () => {
  expect(() => selectContext([{ path: "/config", content: {} }])).toThrow("/config sets no current context");
});

it("keeps extensions", () => {
  const extended = file("/config", "dev", "https://one", { extensions: [{ name: "x", extension: { port: 1 } }] });
  expect(selectContext([extended]).extensions).toEqual({ x: { port: 1 } });
});
