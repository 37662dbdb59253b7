import { describe, expect, it } from "vitest";
import { ConfigMaps, CoreEvents, Secrets, secretData } from "../../../src/api/core.js";
import { Accounts } from "../../../src/api/nim.js";
import { Templates } from "../../../src/api/template.js";
import { controllerReference } from "../../../src/kube/objects.js";
import { timestamp } from "../../../src/kube/time.js";
import { pullSecretContent } from "../../../src/nim/pull-secret.js";
import { ngcModel } from "../../../src/sandbox/stand-ins/ngc-server.js";
import { useSandbox } from "../../support/sandbox.js";
import { conditions, MODELS, NIM, nimTenant } from "./fixtures.js";

const sandbox = useSandbox(NIM);
const uids = (objects) => objects.map(({ metadata }) => metadata.uid);
const WITHDRAWN = conditions("False", "Unknown", "Unknown", "Unknown", "Unknown");

describe.concurrent("an Account", () => {
  it("turns a personal key into three owned outputs, and takes them along when it goes", async (context) => {
    const { expect } = context;
    const t = await nimTenant(sandbox, context);
    await t.setUp();
    const account = await t.account();
    const outputs = await t.outputs();
    expect(outputs.map(({ kind, metadata }) => [kind, metadata.name, metadata.ownerReferences])).toEqual([
      ["ConfigMap", "nim-cm", [controllerReference(account)]],
      ["Secret", "nim-pull", [controllerReference(account)]],
      ["Template", "nim-template", [controllerReference(account)]],
    ]);
    expect(account.status).toMatchObject({
      nimConfig: t.ref("nim-cm"),
      nimPullSecret: t.ref("nim-pull"),
      runtimeTemplate: t.ref("nim-template"),
    });
    expect(account.status.conditions[0]).toMatchObject({ reason: "AccountSuccessful", observedGeneration: 1 });
    expect(outputs[2].objects).toMatchObject([
      { kind: "ServingRuntime", spec: { imagePullSecrets: [{ name: "ngc-secret" }] } },
    ]);
    expect([await t.models(), await t.pulledKey()]).toEqual([MODELS, t.key]);
    expect(t.calls().map(({ name }) => name)).toEqual(["key check", "model info", "model info", "model info"]);

    await t.client.delete(Accounts, account);
    await expect.poll(() => sandbox.admin.find(Accounts, account)).toBeUndefined();
    expect(await t.outputs()).toEqual([]);
  });

  it("accepts a legacy key that can pull any model, and skips a denied one", async (context) => {
    const { expect } = context;
    const t = await nimTenant(sandbox, context, { legacy: true });
    t.override(({ name, model }) => (name !== "registry token" && model === MODELS[0] ? { status: 451 } : undefined));
    await t.setUp();
    expect([t.calls("manifest").length, t.calls("NGC token").length]).toEqual([2, 1]);
    expect(await t.models()).toEqual(MODELS.slice(1));
  });

  it("loses its outputs when NVIDIA rejects the key, and does not ask again", async (context) => {
    const { expect } = context;
    const t = await nimTenant(sandbox, context);
    await t.setUp();
    t.override(() => ({ status: 401 }));
    await t.force();
    await expect.poll(t.statuses).toEqual(conditions("False", "False", "Unknown", "Unknown", "Unknown"));
    expect(await t.outputs()).toEqual([]);
    expect(Object.keys((await t.account()).status)).not.toContain("nimConfig");

    await t.client.patch(Accounts, t.ref("nim"), { spec: { nimConfigRefreshRate: "1h" } });
    await expect.poll(async () => (await t.account()).status.conditions[0].observedGeneration).toBe(2);
    expect(t.calls("key check")).toHaveLength(2);
  });

  it.for([{ status: 503 }, { status: 200, body: "<html>" }])(
    "keeps everything while NGC answers %j",
    async (reply, context) => {
      const { expect } = context;
      const t = await nimTenant(sandbox, context);
      await t.setUp({ validationRefreshRate: "1s" });
      const [before, account] = [await t.outputs(), await t.account()];
      let failures = 0;
      const recover = t.override(() => ++failures && reply);
      await expect.poll(() => failures).toBeGreaterThan(5);
      expect(await t.outputs()).toEqual(before);
      expect((await t.account()).status.conditions).toEqual(account.status.conditions);
      await expect
        .poll(() => sandbox.admin.list(CoreEvents, t))
        .toContainEqual(expect.objectContaining({ type: "Warning", reason: "NvidiaUnavailable" }));

      const stale = (await t.account()).status.lastSuccessfulValidation;
      recover();
      await expect.poll(async () => (await t.account()).status.lastSuccessfulValidation).not.toBe(stale);
    },
  );

  it("waits as long as Retry-After says", async (context) => {
    const { expect } = context;
    const t = await nimTenant(sandbox, context);
    const times = [];
    t.override(({ name }) =>
      name === "key check" && times.push(Date.now()) === 1
        ? { status: 429, headers: { "retry-after": "2" } }
        : undefined,
    );
    await t.setUp();
    expect(times[1] - times[0]).toBeGreaterThanOrEqual(2000);
  });

  it("finishes a catalog that is larger than the rate limit, and asks about no model twice", async (context) => {
    const { expect } = context;
    const t = await nimTenant(sandbox, context);
    const answered = [];
    let opensAt = 0;
    t.override(({ name, model }) => {
      if (name !== "model info") return undefined;
      if (Date.now() < opensAt) return { status: 429, headers: { "retry-after": "1" } };
      opensAt = Date.now() + 900;
      return void answered.push(model);
    });
    await t.setUp();
    await expect.poll(t.models).toEqual(MODELS);
    expect(answered.toSorted()).toEqual(MODELS);
  });

  it("waits for its Secret, and withdraws when that goes", async (context) => {
    const { expect } = context;
    const t = await nimTenant(sandbox, context);
    await t.create();
    await expect.poll(t.statuses).toEqual(WITHDRAWN);
    expect(await t.message("AccountStatus")).toBe(`The Secret ${t.namespace}/key does not exist`);
    await t.putKey();
    await t.ready();
    await sandbox.admin.delete(Secrets, t.ref("key"));
    await expect.poll(t.statuses).toEqual(WITHDRAWN);
    expect(await t.outputs()).toEqual([]);
  });

  it("checks a changed key before it enters the pull Secret", async (context) => {
    const { expect } = context;
    const t = await nimTenant(sandbox, context);
    await t.setUp();
    const next = `nvapi-secret-next-${t.namespace}`;
    sandbox.ngc.keys.add(next);
    const recover = t.override(() => ({ status: 503 }));
    await t.putKey(` ${next}\r\n`);
    await expect.poll(t.statuses).toMatchObject({ AccountStatus: "False", APIKeyValidation: "Unknown" });
    expect([await t.pulledKey(), await t.models()]).toEqual([t.key, MODELS]);
    recover();
    await t.ready();
    expect(await t.pulledKey()).toBe(next);
  });

  it("checks once when forced, for every Account that shares the Secret", async (context) => {
    const { expect } = context;
    const [t, other] = await Promise.all([nimTenant(sandbox, context), nimTenant(sandbox, context)]);
    await t.setUp();
    await sandbox.admin.create(Accounts, { metadata: other.ref("nim"), spec: { apiKeySecret: t.ref("key") } });
    await other.ready();
    const checked = async () => Date.parse((await t.account()).status.lastAccountCheck);
    const before = await checked();
    await expect.poll(Date.now).toBeGreaterThan(before + 1000);

    await t.force();
    await expect
      .poll(async () => (await sandbox.admin.get(Secrets, t.ref("key"))).metadata.annotations)
      .toBeUndefined();
    await expect.poll(checked).toBeGreaterThan(before);
    await expect.poll(() => t.calls("model info")).toHaveLength(12);
    expect(t.calls("key check")).toHaveLength(4);
  });

  it("keeps advancing both timestamps at short rates", async (context) => {
    const { expect } = context;
    const t = await nimTenant(sandbox, context);
    await t.setUp({ validationRefreshRate: "2s", nimConfigRefreshRate: "2s" });
    const [validations, refreshes] = [new Set(), new Set()];
    const distinct = async () => {
      const { status } = await t.account();
      return Math.min(
        validations.add(status.lastSuccessfulValidation).size,
        refreshes.add(status.lastSuccessfulConfigRefresh).size,
      );
    };
    await expect.poll(distinct, { interval: 300 }).toBeGreaterThanOrEqual(3);
  });

  it("follows its model list, and keeps the old catalog when the list is broken", async (context) => {
    const { expect } = context;
    const t = await nimTenant(sandbox, context);
    const list = (models) => sandbox.admin.apply(ConfigMaps, { metadata: t.ref("list"), data: { models } });
    await list("[]");
    await t.setUp({ modelListConfig: { name: "list" } });
    await list(JSON.stringify([MODELS[2]]));
    await expect.poll(t.models).toEqual([MODELS[2]]);
    for (const [breakIt, message] of [
      [() => list("[oops"), "is not a JSON list"],
      [() => sandbox.admin.delete(ConfigMaps, t.ref("list")), "does not exist"],
      [() => list('["no-such-model"]'), "No model is available"],
    ]) {
      await breakIt();
      await expect.poll(() => t.message("ConfigMapUpdate")).toContain(message);
      expect([await t.statuses(), await t.models()]).toEqual([
        conditions("False", "True", "False", "True", "True"),
        [MODELS[2]],
      ]);
    }
  });

  it("keeps a model's old entry when only that one fails", async (context) => {
    const { expect } = context;
    const t = await nimTenant(sandbox, context);
    await t.setUp();
    t.override(({ model }) => model && { [MODELS[0]]: { status: 500 }, [MODELS[1]]: { status: 402 } }[model]);
    await t.force();
    await expect.poll(t.models).toEqual([MODELS[0], MODELS[2]]);
    await t.ready();
  });

  it("restores outputs that are edited or deleted, and keeps users' labels", async (context) => {
    const { expect } = context;
    const t = await nimTenant(sandbox, context);
    await t.setUp();
    const { admin } = sandbox;
    await admin.patch(ConfigMaps, t.ref("nim-cm"), { data: { [MODELS[0]]: null, stray: "x" } });
    await admin.delete(Secrets, t.ref("nim-pull"));
    await admin.patch(Templates, t.ref("nim-template"), { metadata: { labels: { mine: "yes" } }, objects: [] });
    await expect.poll(t.models).toEqual(MODELS);
    await expect.poll(t.pulledKey).toBe(t.key);
    await expect
      .poll(() => admin.get(Templates, t.ref("nim-template")))
      .toMatchObject({ metadata: { labels: { mine: "yes" } }, objects: [{}] });
    expect(t.calls("key check")).toHaveLength(1);
  });

  it("blames only the step whose name is taken, and leaves that object alone", async (context) => {
    const { expect } = context;
    const t = await nimTenant(sandbox, context);
    const foreign = await sandbox.admin.create(Secrets, {
      metadata: t.ref("nim-pull"),
      data: secretData({ theirs: "x" }),
    });
    await t.putKey();
    await t.create();
    await expect.poll(t.statuses).toEqual(conditions("False", "True", "True", "True", "False"));
    await t.client.delete(Accounts, t.ref("nim"));
    await expect.poll(() => sandbox.admin.find(Accounts, t.ref("nim"))).toBeUndefined();
    expect(await sandbox.admin.get(Secrets, foreign)).toEqual(foreign);
  });

  it("may be the only one of its namespace", async (context) => {
    const { expect } = context;
    const t = await nimTenant(sandbox, context);
    await t.create();
    await expect(t.create({}, "second")).rejects.toThrow("already has the Account nim");
  });

  it("may not name what its author cannot read", async (context) => {
    const { expect } = context;
    const [t, victim] = await Promise.all([nimTenant(sandbox, context), nimTenant(sandbox, context)]);
    await expect(t.create({ apiKeySecret: victim.ref("key") })).rejects.toThrow(
      /spec.apiKeySecret: .* may not read the Secret/,
    );
    await t.create();
    for (const spec of [{ apiKeySecret: victim.ref("key") }, { modelListConfig: victim.ref("list") }]) {
      await expect(t.client.patch(Accounts, t.ref("nim"), { spec })).rejects.toThrow("may not read");
    }
  });
});

describe("the controller", () => {
  it("calls nobody and writes nothing after a restart", async (context) => {
    const { expect } = context;
    const t = await nimTenant(sandbox, context);
    await t.setUp();
    await expect.poll(async () => (await t.account()).metadata.annotations).toBeDefined();
    const state = async () => [await t.account(), await t.outputs(), t.calls()];
    const before = await state();
    await sandbox.operator.restart();
    await expect
      .poll(() => sandbox.operator.metrics())
      .toMatch(/reconcile_total\{controller="nim-account",result="requeue_after"\} [1-9]/);
    expect(await state()).toEqual(before);
    expect(await sandbox.operator.metrics()).toContain(
      `namespace="${t.namespace}",account="nim",condition="APIKeyValidation",status="True"} 1`,
    );
  });

  it("adopts what the upstream controller left, in place, and picks the older of two", async (context) => {
    const { expect } = context;
    const t = await nimTenant(sandbox, context);
    const { admin } = sandbox;
    await sandbox.deploy({ parts: [] });
    await t.putKey();
    const spec = { apiKeySecret: t.ref("key") };
    const account = await admin.create(Accounts, { metadata: t.ref("nim"), spec });
    await admin.create(Accounts, { metadata: t.ref("slipped-in"), spec });
    const metadata = (name) => ({
      ...t.ref(name),
      labels: { "opendatahub.io/managed": "true" },
      ownerReferences: [controllerReference(account)],
    });
    const upstream = admin.with({ fieldManager: "nim-account-controller" });
    const old = [
      await upstream.apply(ConfigMaps, { metadata: metadata("nvidia-nim-data"), data: { retired: "{}" } }),
      await upstream.apply(Secrets, { metadata: metadata("nvidia-nim-image-pull"), ...pullSecretContent(t.key) }),
      await upstream.apply(Templates, { metadata: metadata("nvidia-nim-serving-template"), objects: [] }),
    ];
    const [nimConfig, nimPullSecret, runtimeTemplate] = old.map((object) => t.ref(object.metadata.name));
    const valid = {
      type: "APIKeyValidation",
      status: "True",
      reason: "ApiKeyValidated",
      message: "",
      lastTransitionTime: timestamp(),
    };
    const status = {
      nimConfig,
      nimPullSecret,
      runtimeTemplate,
      lastSuccessfulValidation: timestamp(),
      conditions: [valid],
    };
    await admin.patch(Accounts, account, { status }, { subresource: "status" });

    await sandbox.deploy(NIM);
    await t.ready();
    expect([uids(await t.outputs()), await t.models("nvidia-nim-data"), t.calls("key check")]).toEqual([
      uids(old),
      MODELS,
      [],
    ]);
    await expect
      .poll(async () => (await admin.get(Accounts, t.ref("slipped-in"))).status?.conditions[0])
      .toMatchObject({
        status: "False",
        message: expect.stringContaining("nim is older"),
      });
  });

  it("gives many Accounts one catalog fetch and a bounded number of requests at once", async (context) => {
    const { expect } = context;
    const { ngc } = sandbox;
    const tenants = await Promise.all(Array.from({ length: 12 }, () => nimTenant(sandbox, context)));
    await sandbox.operator.restart();
    Object.assign(ngc, { calls: [], peak: 0 });
    await Promise.all(tenants.map((t) => t.setUp()));
    expect(ngc.calls.filter(({ name }) => name === "catalog")).toHaveLength(2);
    expect(ngc.peak).toBeLessThanOrEqual(4);
    expect(tenants.map((t) => t.calls("model info").length)).toEqual(Array(12).fill(3));
  });

  it("stores 300 models whose replies are 6 KB each", async (context) => {
    const { expect } = context;
    Object.assign(sandbox.ngc, {
      pageSize: 100,
      models: Array.from({ length: 300 }, (_, i) => ngcModel("team", `model-${i}`)),
    });
    await sandbox.operator.restart();
    const t = await nimTenant(sandbox, context);
    await t.setUp();
    expect(await t.models()).toHaveLength(300);
  });

  it("has put no key, token or personal data in a log, Event or status", async () => {
    const told =
      JSON.stringify([await sandbox.admin.list(CoreEvents), await sandbox.admin.list(Accounts)]) +
      sandbox.operator.log();
    expect(told).toContain("controller started");
    expect(told).not.toMatch(/(nvapi|legacy)-secret|stand-in-token|holder@/);
  });
});
