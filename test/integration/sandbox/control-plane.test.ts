import { readFileSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { ConfigMaps, Nodes } from "../../../src/api/core.js";
import { collectionPath } from "../../../src/kube/kind.js";
import { call } from "../../../src/sandbox/http.js";
import { useControlPlane } from "../../support/index.js";

describe("a control plane", () => {
  const plane = useControlPlane({ dedicated: true, apiServerFlags: { "watch-cache": false } });

  it("enforces RBAC", async () => {
    const { client } = await plane.tenant();
    await expect(client.list(Nodes)).rejects.toMatchObject({ status: 403 });
  });

  it("opens etcd only to a certificate of etcd's own CA", async () => {
    const { url, pki } = plane.etcd;
    const ask = (identity = {}) => call(`${url}/health`, { ca: pki.authority.cert, ...identity });
    const read = (suffix) => readFileSync(`${plane.directory}/pki/kube-apiserver${suffix}`);
    expect((await ask(pki.server)).status).toBe(200);
    await expect(ask()).rejects.toThrow();
    await expect(ask({ cert: read(".crt"), key: read(".key") })).rejects.toThrow();
  });

  it("expires old versions when etcd is compacted", async () => {
    const { namespace } = await plane.tenant();
    const { metadata } = await plane.admin.create(ConfigMaps, { metadata: { name: "old", namespace } });
    await plane.etcd.compact();
    const query = { resourceVersion: metadata.resourceVersion, resourceVersionMatch: "Exact" };
    const list = plane.admin.request({ method: "GET", path: collectionPath(ConfigMaps, namespace), query });
    await expect(list).rejects.toMatchObject({ status: 410 });
  });

  it("keeps its objects and its address across a restart of the API server", async () => {
    const { namespace } = await plane.tenant();
    const before = await plane.admin.create(ConfigMaps, { metadata: { name: "kept", namespace } });
    await plane.stopApiServer();
    await expect(plane.admin.get(ConfigMaps, before)).rejects.toThrow(/cannot reach/);
    await plane.restartApiServer();
    expect((await plane.admin.get(ConfigMaps, before)).metadata.uid).toBe(before.metadata.uid);
  });
});
