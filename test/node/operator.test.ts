import { expect, it } from "vitest";
import { Leases } from "../../src/api/coordination.js";
import { Services } from "../../src/api/core.js";
import { Accounts } from "../../src/api/nim.js";
import { Pods } from "../../src/api/pod.js";
import { isConditionTrue } from "../../src/kube/conditions.js";
import { forwardPort } from "../../src/kube/port-forward.js";
import { BUSYBOX_IMAGE } from "./support/images.js";
import { OPERATOR_NAMESPACE, routeService, useRealNode } from "./support/real-node.js";

const node = useRealNode();
const slowly = { timeout: 120_000, interval: 250 };
const isReady = (pod) => isConditionTrue(pod.status?.conditions, "Ready");

const namespace = OPERATOR_NAMESPACE;

it("runs the chart's pod with in-cluster credentials, and its webhook answers behind its Service", async () => {
  const pods = () => node.admin.list(Pods, { namespace, labelSelector: "app.kubernetes.io/name=slipway" });
  await expect.poll(async () => (await pods()).map((pod) => isReady(pod) || pod.status), slowly).toEqual([true]);
  await routeService((await node.admin.get(Services, { name: "slipway", namespace })).spec.clusterIP, 443, 9443);

  const tenant = await node.tenant();
  const create = (name) =>
    tenant.client.create(Accounts, {
      metadata: { name, namespace: tenant.namespace },
      spec: { apiKeySecret: { name: "absent" } },
    });
  const account = await create("first");
  await expect(create("second")).rejects.toThrow("may have only one");
  await expect
    .poll(async () => (await node.admin.get(Accounts, account)).status?.conditions[0].message)
    .toContain("does not exist");
  await node.admin.delete(Accounts, account);
  await expect.poll(() => node.admin.find(Accounts, account)).toBeUndefined();

  const [pod] = await pods();
  expect(pod.status.containerStatuses[0].restartCount).toBe(0);
  expect((await node.kubectl(["logs", "-n", namespace, pod.metadata.name])).stdout).not.toMatch(
    /forbidden|"level":"error"/,
  );
  await node.admin.delete(Pods, pod);
  const holder = async () => (await node.admin.get(Leases, { name: "slipway", namespace })).spec;
  await expect.poll(holder, slowly).toMatchObject({ leaseTransitions: 1 });
});

it("forwards a port through the real kubelet, for a user with one namespace", async () => {
  const { namespace, client } = await node.tenant();
  const serve =
    "mkdir -p /www && busybox head -c 3000000 /dev/zero >/www/index.html && exec httpd -f -p 127.0.0.1:18265 -h /www";
  const container = { name: "web", image: BUSYBOX_IMAGE, command: ["sh", "-c", serve] };
  const readinessProbe = { tcpSocket: { host: "127.0.0.1", port: 18265 }, periodSeconds: 1 };
  const spec = {
    hostNetwork: true,
    automountServiceAccountToken: false,
    terminationGracePeriodSeconds: 0,
    containers: [{ ...container, readinessProbe }],
  };
  const ref = { name: "web", namespace };
  // The namespace's ServiceAccount comes a moment after it.
  await expect.poll(() => node.admin.create(Pods, { metadata: ref, spec })).toBeDefined();
  await expect.poll(async () => isReady(await node.admin.get(Pods, ref)), slowly).toBe(true);

  const forward = await forwardPort(client, ref, { port: 18265 });
  const download = async () => (await (await fetch(`http://127.0.0.1:${forward.port}/`)).arrayBuffer()).byteLength;
  expect(await Promise.all([download(), download()])).toEqual([3_000_000, 3_000_000]);
  forward.close();
});
