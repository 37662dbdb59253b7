import { describe, expect, it } from "vitest";
import { Secrets, secretValue } from "../../../src/api/core.js";
import { Pods } from "../../../src/api/pod.js";
import { call } from "../../../src/sandbox/http.js";
import { RayClusters } from "../../../src/sandbox/stand-ins/kuberay/kinds.js";
import { codeOf } from "../../../src/support/errors.js";
import { useSandbox } from "../../support/index.js";

describe("the KubeRay stand-in", () => {
  const box = useSandbox({ parts: [], ray: true });

  it("runs real Ray behind a token, and stops it on suspension", { timeout: 240_000 }, async () => {
    const { namespace } = await box.tenant();
    const template = { spec: { containers: [{ name: "ray", image: "ray" }] } };
    const cluster = await box.admin.create(RayClusters, {
      metadata: { name: "real", namespace },
      spec: {
        rayVersion: "2.54.0",
        authOptions: { mode: "token" },
        headGroupSpec: { template, rayStartParams: { "num-cpus": "0" } },
        workerGroupSpecs: [{ groupName: "gpu", replicas: 1, template, rayStartParams: { "num-gpus": "1" } }],
      },
    });
    const status = async () => (await box.admin.get(RayClusters, cluster)).status;
    await expect.poll(status, { timeout: 180_000, interval: 500 }).toMatchObject({ state: "ready" });

    const port = await box.network.resolve({ namespace, service: "real-head-svc", port: "dashboard" });
    const url = `http://127.0.0.1:${port}/api/v0/nodes`;
    const token = secretValue(await box.admin.get(Secrets, { name: "real", namespace }), "auth_token");
    expect((await call(url)).status).toBe(401);
    const { body } = await call(url, { headers: { authorization: `Bearer ${token}` } });
    const nodes = JSON.parse(body).data.result.result;
    expect(nodes.map((node) => `${node.node_ip} ${node.resources_total.GPU ?? 0}`).sort()).toEqual([
      "127.0.0.1 0",
      "127.0.0.1 1",
    ]);

    const jobs = `http://127.0.0.1:${port}/api/jobs/`;
    const headers = { authorization: `Bearer ${token}` };
    const entrypoint = `python -c "import ray; assert ray.get(ray.remote(num_gpus=1)(lambda: 7).remote()) == 7"`;
    await call(jobs, { method: "POST", headers, body: JSON.stringify({ entrypoint, submission_id: "gpu" }) });
    const job = async () => JSON.parse((await call(`${jobs}gpu`, { headers })).body);
    await expect.poll(async () => (await job()).end_time, { timeout: 90_000, interval: 500 }).toBeTruthy();
    expect(await job()).toMatchObject({ status: "SUCCEEDED" });

    await box.admin.patch(RayClusters, cluster, { spec: { suspend: true } });
    await expect.poll(status).toMatchObject({ state: "suspended" });
    expect(await box.admin.list(Pods, { namespace })).toEqual([]);
    // The pod goes when `ray start` has ended, and the kernel may still be killing the dashboard, which is its child.
    await expect.poll(() => call(url).catch(codeOf)).toBe("ECONNREFUSED");
  });
});
