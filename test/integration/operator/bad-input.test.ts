import { writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { join } from "node:path";
import { describe, expect, it, onTestFinished } from "vitest";
import { listen, shutDown } from "../../../src/support/server.js";
import { runCli, scratchDirectory, useControlPlane } from "../../support/index.js";

const plane = useControlPlane();

async function saved(content) {
  const path = join(scratchDirectory(), "file.yaml");
  await writeFile(path, typeof content === "string" ? content : JSON.stringify(content));
  return path;
}

const kubeconfigWith = (cluster, user = {}) =>
  saved({
    clusters: [{ name: "c", cluster: { ...plane.admin.connection.cluster, ...cluster } }],
    users: [{ name: "u", user }],
    contexts: [{ name: "x", context: { cluster: "c", user: "u" } }],
    "current-context": "x",
  });

/** One message, at most one hint, and no stack trace. */
function expectRefusal({ code, stdout, stderr }, message, exitCode = 1) {
  expect(stderr).toMatch(/^error: .*\n(.*\n)?$/);
  expect(stderr).toMatch(message);
  expect([code, stdout]).toEqual([exitCode, ""]);
}

describe.each([[["operator"]], [["nim", "models"]]])("slipway %s", (args) => {
  it.for([
    ["no kubeconfig", async () => undefined, "no kubeconfig found"],
    ["a broken kubeconfig", () => saved("token: [secret"), "line 1"],
    ["an unreachable server", () => kubeconfigWith({ server: "https://127.0.0.1:1" }), "cannot reach the API server"],
    ["an untrusted server", () => kubeconfigWith({ "certificate-authority-data": undefined }), "certificate"],
    ["a wrong token", () => kubeconfigWith({}, { token: "wrong" }), "refused your credentials"],
    ["no rights", async () => (await plane.user("nobody")).kubeconfig, "forbidden"],
  ])("with %s", async ([, kubeconfig, message]) =>
    expectRefusal(await runCli(args, { kubeconfig: await kubeconfig() }), message),
  );
});

it("names a missing CRD", async () => {
  expectRefusal(await plane.cli(["nim", "models"]), "the cluster does not serve accounts.nim.opendatahub.io");
});

it.for([
  ["logLevl: debug", 'unknown key "logLevl". Did you mean "logLevel"?'],
  ["parts: [nimm]", 'Did you mean "nim"?'],
  ["leaderElection: { renewDeadline: 1m }", "leaderElection: needs"],
  ["shutdownTimeout: soon", 'shutdownTimeout: "soon" is not a duration'],
  ["nim: { concurrency: many }", "nim.concurrency"],
  ["- a list", "expected object"],
])("refuses the setting %s", async ([settings, message]) => {
  expectRefusal(await plane.cli(["operator", "--config", await saved(settings)]), message);
});

it.for([[["operator", "--nope"]], [["opertor"]], [["nim", "deploy", "m", "--gpus", "two"]]])(
  "exits 2 for %s",
  async ([args]) => {
    expectRefusal(await runCli(args), /unknown|invalid/, 2);
  },
);

it("says which port is taken", async () => {
  const squatter = createServer();
  const port = await listen(squatter, { host: "127.0.0.1", port: 0 }, "test");
  onTestFinished(() => shutDown(squatter));
  const config = await saved({ logLevel: "silent", probeAddress: "127.0.0.1:0", metricsAddress: `127.0.0.1:${port}` });
  expectRefusal(
    await plane.cli(["operator", "--config", config]),
    `cannot serve metrics on 127.0.0.1:${port}: the port is in use`,
  );
});
