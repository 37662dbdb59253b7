import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { afterAll, beforeEach, expect, it } from "vitest";
import { checkNimKey } from "../../../src/index.js";
import { NgcClient } from "../../../src/nim/ngc/client.js";
import { NgcServer, ngcModel } from "../../../src/sandbox/stand-ins/ngc-server.js";
import { runCli, scratchDirectory } from "../../support/index.js";

const ngc = new NgcServer();
afterAll(await ngc.listen());
beforeEach(() => ngc.reset());
const caFile = join(scratchDirectory(), "ca.crt");
await writeFile(caFile, ngc.ca);
const urls = { apiUrl: ngc.url, registryUrl: ngc.url, authUrl: ngc.url };
const cli = (args, options) =>
  runCli(
    [
      "nim",
      "check",
      "--api-url",
      ngc.url,
      "--registry-url",
      ngc.url,
      "--auth-url",
      ngc.url,
      "--ca-file",
      caFile,
      ...args,
    ],
    options,
  );
const check = async (options) =>
  (await checkNimKey({ ...urls, caFile, ...options })).map(({ result, message }) => `${result}: ${message}`);

it("passes a good key from standard input, with no cluster", async () => {
  const { code, stdout } = await cli(["--key-stdin", "--validate-all", "-o", "json"], {
    input: "\uFEFFnvapi-sandbox\r\n",
  });
  expect(JSON.parse(stdout).map(({ check, result }) => `${check} ${result}`)).toEqual([
    "catalog passed",
    "validation passed",
    "models passed",
    "manifests passed",
  ]);
  expect(code).toBe(0);
});

it.each(["nvapi-wrong", "legacy-wrong"])("fails %s without printing it", async (key) => {
  ngc.overrides.add(({ name }) =>
    name === "catalog" ? undefined : { status: 401, body: { detail: `bad key ${key}` } },
  );
  const { code, stdout, stderr } = await cli(["--debug"], { env: { NGC_API_KEY: key } });
  expect([code, stdout, stderr]).toEqual([
    1,
    expect.stringContaining("the key was rejected"),
    expect.stringContaining(`401 ${ngc.url}`),
  ]);
  expect(stdout + stderr).not.toContain(key);
});

it("asks for a key", async () => {
  expect(await cli([], { env: { NGC_API_KEY: "" } })).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("Set NGC_API_KEY"),
  });
});

it.each([
  ["all are denied", () => 403, "can pull none of the 3 models"],
  ["one could not be tried", (model) => (model.startsWith("phi") ? 502 : 403), "NVIDIA answered 502"],
])("a legacy key for which %s", async (_name, statusOf, expected) => {
  ngc.keys.add("legacy");
  ngc.overrides.add(({ name, model }) => (name === "manifest" ? { status: statusOf(model) } : undefined));
  expect((await check({ key: "legacy" }))[1]).toContain(expected);
});

it("narrows to a model, or names the nearest", async () => {
  expect((await check({ key: "nvapi-sandbox", model: "phi-3-mini-4k-instruct" }))[2]).toBe(
    "passed: 1 of 1 models can be read",
  );
  expect((await check({ key: "nvapi-sandbox", model: "phi-3" }))[0]).toContain("Nearest: phi-3-mini-4k-instruct");
});

it("sends no key to a server that it cannot trust", async () => {
  expect((await check({ key: "nvapi-sandbox", caFile: undefined }))[1]).toMatch(/^failed: .*unable to verify/);
  expect(ngc.calls).toEqual([]);
  await expect(check({ key: "nvapi-sandbox", apiUrl: "ftp://127.0.0.1" })).rejects.toThrow("not an https URL");
});

it("stops asking about models during an outage", async () => {
  Object.assign(ngc, { pageSize: 100, models: Array.from({ length: 100 }, (_, i) => ngcModel("t", `m${i}`)) });
  ngc.overrides.add(({ name }) => (name === "model info" ? { status: 503 } : undefined));
  expect((await check({ key: "nvapi-sandbox" }))[2]).toBe("failed: 0 of 100 models can be read");
  expect(ngc.calls.length).toBeLessThan(16);
});

it("spaces out 200 checks that come due together", async () => {
  const client = new NgcClient({ ...urls, ca: ngc.ca, requestsPerSecond: 200 });
  const start = performance.now();
  await Promise.all(Array.from({ length: 200 }, () => client.checkKey("nvapi-sandbox")));
  expect(performance.now() - start).toBeGreaterThan(950);
  expect(ngc.peak).toBeLessThanOrEqual(4);
  client.close();
});
