import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { ConfigMaps } from "../../../src/api/core.js";
import { firstServed, resolveKind } from "../../../src/kube/discovery.js";
import { defineKind } from "../../../src/kube/kind.js";
import { formatQuantity, parseMilli } from "../../../src/kube/quantity.js";
import { formatSelector, matchesSelector } from "../../../src/kube/selector.js";
import { waitForObject } from "../../../src/kube/wait.js";
import { readDocument } from "../../../src/support/documents.js";
import { runCli, runKubectl, scratchDirectory, useControlPlane } from "../../support/index.js";

const plane = useControlPlane();
const Absent = defineKind("absent.slipway.test/v1", "Thing", "things");

it("sends and returns wire JSON, with no field renamed", async () => {
  const NetworkPolicies = await resolveKind(plane.admin, { apiVersion: "networking.k8s.io/v1", kind: "NetworkPolicy" });
  const { namespace } = await plane.tenant();
  const ingress = [{ from: [{ podSelector: {} }] }];
  await plane.admin.apply(NetworkPolicies, { metadata: { name: "a", namespace }, spec: { podSelector: {}, ingress } });
  expect(await plane.admin.list(NetworkPolicies, { namespace })).toMatchObject([
    { kind: "NetworkPolicy", metadata: { creationTimestamp: expect.any(String) }, spec: { ingress } },
  ]);
});

it("tells a missing object from a missing API", async () => {
  const ref = { name: "a", namespace: "default" };
  expect(await plane.admin.find(ConfigMaps, ref)).toBeUndefined();
  await expect(plane.admin.find(Absent, ref)).rejects.toThrow(
    "the cluster does not serve things.absent.slipway.test v1",
  );
  expect(await firstServed(plane.admin, [Absent, ConfigMaps])).toBe(ConfigMaps);
});

it("never deletes or revives a successor of the object it was given", async () => {
  const metadata = { name: "a", namespace: (await plane.tenant()).namespace };
  const first = await plane.admin.create(ConfigMaps, { metadata });
  expect(await plane.admin.delete(ConfigMaps, first)).toBe(true);
  await expect(
    plane.admin.apply(ConfigMaps, { metadata: { ...metadata, uid: first.metadata.uid } }),
  ).rejects.toMatchObject({ status: 409 });
  const second = await plane.admin.create(ConfigMaps, { metadata });
  expect(await plane.admin.delete(ConfigMaps, first)).toBe(false);
  expect(await plane.admin.get(ConfigMaps, metadata)).toEqual(second);
});

it("refuses an unknown field under strict validation", async () => {
  const strict = plane.admin.with({ fieldValidation: "Strict" });
  await expect(strict.create(ConfigMaps, { metadata: { name: "a", namespace: "default" }, dta: {} })).rejects.toThrow(
    'unknown field "dta"',
  );
});

it("waits by watching, and ends on a time-out or a refusal", async () => {
  const ref = { name: "a", namespace: (await plane.tenant()).namespace };
  const wait = (client, check, timeoutMs) =>
    waitForObject(client, ConfigMaps, ref, check, { what: "the map", timeoutMs });
  await expect(wait(plane.admin, (found) => found, 50)).rejects.toThrow("gave up waiting for the map");
  await expect(wait((await plane.user("nobody")).client, (found) => found)).rejects.toMatchObject({ status: 403 });
  const createOnceWatching = (found) =>
    found?.data.x ?? void plane.admin.create(ConfigMaps, { metadata: ref, data: { x: "here" } });
  expect(await wait(plane.admin, createOnceWatching)).toBe("here");
});

it("selects the objects that the server selects", async () => {
  const { namespace } = await plane.tenant();
  const [key, value] = [fc.constantFrom("a", "b", "x.io/c"), fc.constantFrom("1", "2", "")];
  const objects = await Promise.all(
    fc
      .sample(fc.dictionary(key, value), { seed: 1, numRuns: 20 })
      .map((labels, i) => plane.admin.create(ConfigMaps, { metadata: { name: `m${i}`, namespace, labels } })),
  );
  const requirement = fc.oneof(
    fc.record({ key, operator: fc.constantFrom("In", "NotIn"), values: fc.uniqueArray(value, { minLength: 1 }) }),
    fc.record({ key, operator: fc.constantFrom("Exists", "DoesNotExist") }),
  );
  const names = (items) => items.map(({ metadata }) => metadata.name).sort();
  await fc.assert(
    fc.asyncProperty(fc.array(requirement, { maxLength: 2 }), async (matchExpressions) => {
      const theirs = await plane.admin.list(ConfigMaps, {
        namespace,
        labelSelector: formatSelector({ matchExpressions }),
      });
      expect(names(objects.filter(({ metadata }) => matchesSelector({ matchExpressions }, metadata.labels)))).toEqual(
        names(theirs),
      );
    }),
    { seed: 1, numRuns: 60 },
  );
});

it("reads quantities as the server does", async () => {
  const Quotas = defineKind("v1", "ResourceQuota", "resourcequotas");
  const suffix = fc.constantFrom("", "n", "u", "m", "k", "M", "G", "Ki", "Mi", "Gi", "e3", "E-2", "e+1");
  const quantity = fc
    .tuple(fc.nat(999), fc.constantFrom("", ".", ".5", ".001", ".37"), suffix)
    .map((parts) => parts.join(""));
  const canonical = async (cpu) => {
    const quota = { metadata: { name: "q", namespace: "default" }, spec: { hard: { cpu } } };
    return (await plane.admin.create(Quotas, quota, { dryRun: true })).spec.hard.cpu;
  };
  await fc.assert(
    fc.asyncProperty(quantity, async (text) => {
      expect(parseMilli(await canonical(text))).toBe(parseMilli(text));
      expect(parseMilli(await canonical(formatQuantity(parseMilli(text) / 1000)))).toBe(parseMilli(text));
    }),
    { seed: 1, numRuns: 60 },
  );
});

describe("beside kubectl, on the same kubeconfig and variables", () => {
  const plugin = (script) => ({
    exec: {
      apiVersion: "client.authentication.k8s.io/v1",
      interactiveMode: "Never",
      command: "sh",
      args: ["-c", script],
    },
  });
  const REPLY = 'printf %s "$REPLY"';
  const asPlugin = (script) => (config) => Object.assign(config.users[0], { user: plugin(script) });
  const withoutCa = ({ clusters: [{ cluster }] }) => {
    delete cluster["certificate-authority"];
    delete cluster["certificate-authority-data"];
  };
  const impersonating = (fields) => (config) => Object.assign(config.users[0].user, fields);

  it.each([
    ["a plugin that talks", asPlugin(`echo code ABCD >&2; ${REPLY}`), false, true, "code ABCD"],
    [
      "a plugin that needs its info",
      asPlugin(`case $KUBERNETES_EXEC_INFO in *ExecCredential*) ${REPLY};; esac`),
      false,
      true,
      "",
    ],
    ["a plugin that fails", asPlugin("echo log in first >&2; exit 3"), false, false, "log in first"],
    [
      "a right that comes from as-groups",
      impersonating({ as: "visitor", "as-groups": ["auditors", "system:masters"] }),
      false,
      true,
      "",
    ],
    ["the same user without it", impersonating({ as: "visitor" }), false, false, "visitor"],
    ["no CA, with SSL_CERT_FILE", withoutCa, true, true, ""],
    ["no CA at all", withoutCa, false, false, "certificate"],
  ])("%s", async (_what, edit, namesBundle, succeeds, said) => {
    const config = await readDocument(plane.adminKubeconfig);
    const [{ cluster }, { user }] = [config.clusters[0], config.users[0]];
    const pem = (holder, field) =>
      holder[field] ? readFile(holder[field], "utf8") : holder[`${field}-data`] && atob(holder[`${field}-data`]);
    const status = {
      token: user.token,
      clientCertificateData: await pem(user, "client-certificate"),
      clientKeyData: await pem(user, "client-key"),
    };
    const directory = scratchDirectory();
    const [kubeconfig, bundle] = [join(directory, "config"), join(directory, "ca.crt")];
    await writeFile(bundle, await pem(cluster, "certificate-authority"));
    edit(config);
    await writeFile(kubeconfig, JSON.stringify(config), { mode: 0o600 });
    const env = {
      REPLY: JSON.stringify({ apiVersion: "client.authentication.k8s.io/v1", kind: "ExecCredential", status }),
      ...(namesBundle && { SSL_CERT_FILE: bundle }),
    };
    // Both read one Secret that does not exist, which only a caller who got in is told.
    const results = await Promise.all([
      runKubectl(["get", "secret", "absent"], { kubeconfig, env }),
      runCli(["nim", "check", "--secret", "absent"], { kubeconfig, env }),
    ]);
    for (const { stderr } of results) {
      expect(stderr).toContain(said);
      expect(stderr.includes('"absent" not found'), stderr).toBe(succeeds);
    }
  });
});
