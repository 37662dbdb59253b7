import { expect, it } from "vitest";
import { proxyFor } from "./proxy.js";

it.each([
  ["10.0.0.0/8", "10.1.2.3:6443", false],
  ["10.0.0.0/8", "11.1.2.3", true],
  ["10.0.0.0/99", "10.1.2.3", true],
  ["fd00::/8", "[fd12::1]:6443", false],
  ["fd00:0::1", "[fd00::1]", false],
  ["[fd00::1]:6443", "[fd00::1]:6443", false],
  ["[fd00::1]:6443", "[fd00::1]", true],
  ["a.test, Example.test", "api.example.test", false],
  ["example.test", "example.test", false],
  ["example.test", "badexample.test", true],
  [".example.test", "example.test", true],
  ["*.example.test", "api.example.test", false],
  ["example.test:443", "example.test", false],
  ["example.test:443", "example.test:6443", true],
  ["2.3", "10.1.2.3", true],
  ["*", "example.test", false],
])("with NO_PROXY=%s, %s is proxied: %s", (NO_PROXY, host, proxied) => {
  const proxy = proxyFor(new URL(`https://${host}`), { HTTPS_PROXY: "proxy.test:3128", NO_PROXY });
  expect(proxy).toBe(proxied ? "http://proxy.test:3128" : undefined);
});

it("prefers upper case, keeps the schemes apart, and does not quote a bad value", () => {
  const url = new URL("https://example.test");
  expect(proxyFor(url, { HTTPS_PROXY: "http://a.test", https_proxy: "http://b.test" })).toBe("http://a.test");
  expect(proxyFor(url, { HTTP_PROXY: "http://a.test", npm_config_proxy: "http://b.test" })).toBeUndefined();
  expect(() => proxyFor(url, { https_proxy: "http://me:secret@:x" })).toThrow(/^HTTPS_PROXY is not a URL$/);
});
