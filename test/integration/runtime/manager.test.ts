import { X509Certificate } from "node:crypto";
import { once } from "node:events";
import { connect } from "node:tls";
import { expect, it, onTestFinished } from "vitest";
import { MutatingWebhookConfigurations } from "../../../src/api/admission.js";
import { Leases } from "../../../src/api/coordination.js";
import { ConfigMaps, Secrets, secretValue } from "../../../src/api/core.js";
import { webhookConfiguration } from "../../../src/operator/install/webhooks.js";
import { admitAs, defineLoop, defineWebhook, deny } from "../../../src/runtime/index.js";
import { LeaderElector } from "../../../src/runtime/leader.js";
import { runManager } from "../../../src/runtime/manager.js";
import { uniqueName, useControlPlane } from "../../support/index.js";
import { startTcpProxy } from "../../support/tcp-proxy.js";
import { FAST, telemetry, widgetKind } from "./fixtures.js";

const plane = useControlPlane();
const loopback = { host: "127.0.0.1", port: 0 };
const PATIENT = { leaseDuration: 600_000, renewDeadline: 300_000, retryPeriod: 100 };

async function startManager(options) {
  const observed = telemetry();
  const stop = new AbortController();
  const defaults = {
    client: plane.admin,
    controllers: [],
    probeAddress: loopback,
    metricsAddress: loopback,
    shutdownMs: 60_000,
    timing: FAST,
  };
  let ended;
  const { ports, engine } = await new Promise((onStarted) => {
    ended = runManager({ ...defaults, ...observed, ...options, onStarted }, stop.signal).catch((error) => error);
  });
  onTestFinished(() => {
    stop.abort();
    return ended;
  });
  const get = (server, path) => fetch(`http://127.0.0.1:${ports[server]}${path}`);
  const leads = async () => (await observed.metric("leader_election_master_status{")) === 1;
  return { ...observed, ports, engine, get, leads, ended, stop: () => stop.abort() };
}

const idle = defineLoop({ name: "idle", watches: [], run: async () => {} });

it("lets one replica lead while the standby serves probes and metrics", async () => {
  const election = { lease: { name: "lease", namespace: (await plane.tenant()).namespace }, timing: PATIENT };
  const leader = await startManager({ election, controllers: [idle] });
  await expect.poll(() => leader.engine.working).toEqual(["idle"]);
  const standby = await startManager({ election, controllers: [idle] });
  const { spec } = await plane.admin.get(Leases, election.lease);
  await expect
    .poll(async () => (await plane.admin.get(Leases, election.lease)).spec.renewTime)
    .not.toBe(spec.renewTime);

  expect(standby.engine.working).toEqual([]);
  for (const path of ["/healthz", "/readyz"]) expect((await standby.get("probes", path)).status).toBe(200);
  expect(await (await standby.get("metrics", "/metrics")).text()).toContain(
    'leader_election_master_status{name="lease"} 0',
  );
});

it("drains before it hands the Lease over", async () => {
  const { namespace } = await plane.tenant();
  const election = { lease: { name: "lease", namespace }, timing: PATIENT };
  let finish;
  const run = async ({ client }) => {
    await new Promise((resolve) => {
      finish = resolve;
    });
    await client.create(ConfigMaps, { metadata: { name: "last-write", namespace } });
  };
  const leader = await startManager({ election, controllers: [defineLoop({ name: "slow", watches: [], run })] });
  await expect.poll(() => finish).toBeDefined();
  const standby = await startManager({ election });

  leader.stop();
  await expect.poll(async () => (await leader.get("probes", "/readyz")).status).toBe(503);
  expect(await standby.leads()).toBe(false);
  finish();
  expect(await leader.ended).toBeUndefined();
  await expect.poll(standby.leads).toBe(true);
  expect(await plane.admin.find(ConfigMaps, { name: "last-write", namespace })).toBeDefined();
  expect((await plane.admin.get(Leases, election.lease)).spec.leaseTransitions).toBe(1);
});

it("cuts off a run that outlasts the shutdown", async () => {
  let signal;
  const run = (context) => {
    signal = context.signal;
    return new Promise(() => {});
  };
  const manager = await startManager({
    shutdownMs: 20,
    controllers: [defineLoop({ name: "stuck", watches: [], run })],
  });
  await expect.poll(() => signal).toBeDefined();
  manager.stop();
  expect([await manager.ended, signal.aborted]).toEqual([undefined, true]);
});

it("stops with an error when it is cut off from its Lease, and a standby takes over", async () => {
  const lease = { name: "lease", namespace: (await plane.tenant()).namespace };
  const timing = { leaseDuration: 4000, renewDeadline: 3000, retryPeriod: 100 };
  const proxy = await startTcpProxy(plane.admin);
  onTestFinished(proxy.close);
  const leader = await startManager({ client: proxy.client, election: { lease, timing }, controllers: [idle] });
  await expect.poll(() => leader.engine.working).toEqual(["idle"]);
  const standby = await startManager({ election: { lease, timing: PATIENT } });

  proxy.fail("refuse");
  expect(await leader.ended).toMatchObject({ name: "LeadershipLostError" });
  expect(leader.engine.working).toEqual([]);
  await expect.poll(standby.leads).toBe(true);
});

it("counts expiry on its own clock, and stops writing once its own renewal is stale", async () => {
  const lease = { name: "lease", namespace: (await plane.tenant()).namespace };
  const spec = { holderIdentity: "fast-clock", leaseDurationSeconds: 1, renewTime: "2999-01-01T00:00:00.000000Z" };
  await plane.admin.create(Leases, { metadata: lease, spec });
  const elector = new LeaderElector(
    plane.admin,
    lease,
    "me",
    { leaseDuration: 3000, renewDeadline: 2000, retryPeriod: 50 },
    telemetry().log,
  );
  expect(await elector.acquire(new AbortController().signal)).toBe(true);

  // Nothing renews, as in a process that was frozen.
  const guarded = plane.admin.with({ beforeWrite: () => elector.assertLeading() });
  const write = () => guarded.apply(ConfigMaps, { metadata: lease }).catch((error) => error.name);
  await expect.poll(write).toBe("LeadershipLostError");
});

/** Two replicas that serve one mutating webhook. The API server calls the second, which is a standby. */
async function startWebhooks(lifetimeMs) {
  const { Widgets, crd } = widgetKind();
  const [{ namespace }] = await Promise.all([plane.tenant(), plane.installCrds([crd])]);
  const webhook = defineWebhook(Widgets, {
    type: "mutating",
    name: "widgets.test.slipway.dev",
    path: "/mutate",
    operations: ["CREATE"],
    async review({ object, userInfo }) {
      if (object.spec.crash) throw new Error("bug");
      return object.spec.bad
        ? deny("spec.bad: not allowed")
        : admitAs({ ...object, spec: { ...object.spec, by: userInfo.username } });
    },
  });
  const group = { kind: MutatingWebhookConfigurations, name: uniqueName("hook"), webhooks: [webhook] };
  const secret = { name: "tls", namespace };
  const admission = {
    address: loopback,
    webhooks: [webhook],
    configurations: [group],
    secret,
    hosts: ["127.0.0.1"],
    lifetimeMs,
  };
  const election = { lease: { name: "lease", namespace }, timing: PATIENT };
  const replicas = [await startManager({ admission, election })];
  await expect.poll(replicas[0].leads).toBe(true);
  replicas.push(await startManager({ admission, election }));
  const url = `https://127.0.0.1:${replicas[1].ports.webhooks}`;
  await plane.admin.create(group.kind, webhookConfiguration({ name: "test", namespace: "elsewhere" }, group, url));
  onTestFinished(() => plane.admin.delete(group.kind, group));

  const submit = (spec) => plane.admin.create(Widgets, { metadata: { name: "a", namespace }, spec }, { dryRun: true });
  await expect.poll(() => submit({})).toMatchObject({ spec: { by: "admin" } });
  const served = () =>
    Promise.all(
      replicas.map(async ({ ports }) => {
        const socket = connect({ host: "127.0.0.1", port: ports.webhooks, rejectUnauthorized: false });
        await once(socket, "secureConnect");
        const { serialNumber } = socket.getPeerX509Certificate();
        socket.destroy();
        return serialNumber;
      }),
    );
  const stored = async () =>
    new X509Certificate(secretValue(await plane.admin.get(Secrets, secret), "tls.crt")).serialNumber;
  return { submit, served, stored, secret };
}

it("mutates, denies, and fails closed", async () => {
  const { submit } = await startWebhooks(3_600_000);
  await expect(submit({ bad: "1" })).rejects.toThrow("denied the request: spec.bad: not allowed");
  await expect(submit({ crash: "1" })).rejects.toThrow("failed calling webhook");
});

it("rotates its certificate on every replica without refusing a request", async () => {
  const { submit, served, stored } = await startWebhooks(15_000);
  const first = await stored();
  const refusals = [];
  const rotated = async () => {
    await submit({}).catch((error) => refusals.push(error.message));
    return (await served()).every((serial) => serial !== first);
  };
  await expect.poll(rotated).toBe(true);
  await submit({});
  expect(refusals).toEqual([]);
});

it("replaces a certificate that was deleted", async () => {
  const { submit, served, stored, secret } = await startWebhooks(3_600_000);
  const first = await stored();
  await plane.admin.delete(Secrets, secret);
  await expect.poll(stored).not.toBe(first);
  const second = await stored();
  await expect.poll(served).toEqual([second, second]);
  await expect.poll(() => submit({})).toMatchObject({ spec: { by: "admin" } });
});
