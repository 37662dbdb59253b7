import { describe, it } from "vitest";
import { ConfigMaps, PersistentVolumeClaims, Secrets, secretData, secretValue } from "../../../src/api/core.js";
import { InferenceServices, SERVICE_LABEL, ServingRuntimes } from "../../../src/api/kserve.js";
import { OWNER_LABEL } from "../../../src/api/machine-grant.js";
import { Accounts } from "../../../src/api/nim.js";
import { Pods } from "../../../src/api/pod.js";
import { allow, RoleBindings, Roles } from "../../../src/api/rbac.js";
import { Templates } from "../../../src/api/template.js";
import { Jobs } from "../../../src/api/workloads.js";
import { connect } from "../../../src/index.js";
import { keyInPullSecret } from "../../../src/nim/pull-secret.js";
import { parseDocuments } from "../../../src/support/documents.js";
import { useSandbox } from "../../support/sandbox.js";
import { machineSetStock } from "../capacity/backends.js";
import { MODELS, NIM, nimTenant } from "./fixtures.js";

const sandbox = useSandbox(NIM);
const [LLAMA] = MODELS;

async function withAccount(context) {
  const t = await nimTenant(sandbox, context);
  await t.setUp();
  return { ...t, nim: (await connect(t)).nim };
}

const names = async (kind, { namespace }) =>
  (await sandbox.admin.list(kind, { namespace }))
    .filter(({ metadata }) => !metadata.deletionTimestamp)
    .map(({ metadata }) => metadata.name);

it("takes a model back inside the cluster if KServe has ignored the request for a login", async (context) => {
  const t = await withAccount(context);
  await t.nim.deploy({
    model: LLAMA,
    name: "chat",
    gpus: 0,
    cpu: "10m",
    memory: "10Mi",
    expose: true,
    allowUnauthenticated: true,
  });
  const login = { "security.opendatahub.io/enable-auth": "true" };
  await sandbox.admin.patch(InferenceServices, t.ref("chat"), { metadata: { labels: login, annotations: login } });
  // The pod of a KServe that adds no login proxy.
  await sandbox.admin.create(Pods, {
    metadata: { ...t.ref("chat-predictor"), labels: { [SERVICE_LABEL]: "chat" } },
    spec: { containers: [{ name: "kserve-container", image: "model" }] },
  });
  context.expect(await t.nim.list()).toMatchObject([{ reason: "LoginMissing" }]);
  await context.expect(t.nim.waitUntilReady("chat")).rejects.toThrow("is now kept inside the cluster");
  context.expect(await t.nim.list()).toMatchObject([{ access: "cluster" }]);
});

describe.concurrent("a user with one namespace", () => {
  it("searches, deploys, waits and undeploys from the command line", async (context) => {
    const { expect } = context;
    const t = await withAccount(context);
    expect((await t.cli(["nim", "models", "META", "8b"])).stdout).toMatch(
      /^NAME .*\nllama-3.1-8b-instruct +1.2.2 .*\n$/,
    );

    const deployed = await t.cli([
      "nim",
      "deploy",
      LLAMA,
      "--gpus",
      "2",
      "--env",
      "A=b=c",
      "--toleration",
      "gpu:NoSchedule",
      "--wait",
    ]);
    const name = "llama-3-1-8b-instruct";
    expect(deployed).toMatchObject({ code: 0, stdout: `http://${name}-predictor.${t.namespace}.svc.cluster.local\n` });
    expect(deployed.stderr).toMatch(
      /kubectl port-forward .*\ncurl .*chat\/completions.*"model":"meta\/llama-3.1-8b-instruct"/,
    );
    expect((await t.cli(["nim", "list"])).stdout).toMatch(`${name}  `);
    expect(await t.nim.list()).toMatchObject([{ name, state: "Ready", gpus: 2, access: "cluster" }]);
    expect(JSON.parse((await t.cli(["explain", `model/${name}`, "-o", "json"])).stdout)).toMatchObject({
      state: "Ready",
    });
    const { spec } = await sandbox.admin.get(ServingRuntimes, t.ref(name));
    const [container] = spec.containers;
    expect(container).toMatchObject({
      image: "nvcr.io/nim/meta/llama-3.1-8b-instruct:1.2.2",
      startupProbe: { failureThreshold: 180 },
    });
    expect(container.env).toContainEqual({
      name: "NGC_API_KEY",
      valueFrom: { secretKeyRef: expect.objectContaining({ name: "key", key: "api_key" }) },
    });
    expect(spec.imagePullSecrets).toEqual([{ name: "nim-pull" }]);
    expect(container.volumeMounts.map((mount) => mount.name)).toEqual(spec.volumes.map((volume) => volume.name));
    expect((await sandbox.admin.get(InferenceServices, t.ref(name))).spec.predictor).toMatchObject({
      tolerations: [{ key: "gpu", operator: "Exists", effect: "NoSchedule" }],
      model: { runtime: name, env: [{ name: "A", value: "b=c" }], resources: { limits: { "nvidia.com/gpu": "2" } } },
    });

    expect((await t.cli(["nim", "undeploy", name])).stdout).toBe(
      `InferenceService/${name} deleted\nServingRuntime/${name} deleted\n`,
    );
    expect(await names(PersistentVolumeClaims, t)).toEqual([`nim-pvc-${name}`]);
    expect((await t.cli(["nim", "undeploy", name, "--delete-cache"])).stdout).toBe(
      `PersistentVolumeClaim/nim-pvc-${name} deleted\n`,
    );
    expect([await t.nim.undeploy(name), await names(Secrets, t)]).toEqual([[], ["key", "nim-pull"]]);
  });

  it("caches a profile without a GPU, and a deploy then takes its GPU count from it", async (context) => {
    const { expect } = context;
    const t = await withAccount(context);
    expect((await t.cli(["nim", "profiles", LLAMA])).stdout).toMatch(/\nb2b2b2b2b2b2 +2 +H100 +tensorrt_llm +fp8/);
    expect(await t.cli(["nim", "cache", LLAMA, "--name", "chat", "--profile", "b2"])).toMatchObject({ code: 0 });
    expect([await names(Jobs, t), await names(PersistentVolumeClaims, t)]).toEqual([[], ["nim-pvc-chat"]]);
    await expect(t.nim.deploy({ model: LLAMA, name: "chat", profile: "b2", gpus: 1 })).rejects.toThrow(
      "runs on 2, not 1",
    );
    await t.nim.deploy({ model: LLAMA, name: "chat" });
    expect((await sandbox.admin.get(InferenceServices, t.ref("chat"))).spec.predictor.model).toMatchObject({
      env: [{ name: "NIM_MODEL_PROFILE", value: "b2".repeat(32) }],
      resources: { limits: { "nvidia.com/gpu": "2" } },
    });
  });

  it("learns why a Job does not start, and finds it again after giving up", async (context) => {
    const { expect } = context;
    const t = await withAccount(context);
    sandbox.kubelets.setPods({ namespace: t.namespace }, "image-pull-error");
    const stop = new AbortController();
    const onProgress = (reason) => /ImagePull/.test(reason) && stop.abort(new Error("seen"));
    await expect(t.nim.profiles({ model: LLAMA, onProgress, signal: stop.signal })).rejects.toThrow("seen");
    await expect(t.nim.profiles({ model: LLAMA, timeoutMs: 1500 })).rejects.toThrow(/gave up waiting .*ImagePull/);
    expect(await names(Jobs, t)).toHaveLength(1);
  });

  it("is warned of a ReadWriteOnce claim that another pod holds", async (context) => {
    const t = await withAccount(context);
    const spec = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } };
    await t.client.create(PersistentVolumeClaims, { metadata: t.ref("weights"), spec });
    const volumes = [{ name: "w", persistentVolumeClaim: { claimName: "weights" } }];
    await sandbox.admin.create(Pods, {
      metadata: t.ref("filler"),
      spec: { nodeName: "worker-0", volumes, containers: [{ name: "c", image: "none" }] },
    });
    const { warnings } = await t.nim.deploy({ model: LLAMA, claim: "weights" });
    context.expect(warnings.join()).toContain("ReadWriteOnce and in use by the pod filler on worker-0");
  });

  it("has the key checked again", async (context) => {
    const t = await withAccount(context);
    context.expect(await t.nim.recheck()).toBe(`${t.namespace}/nim`);
    await context.expect.poll(() => t.calls("key check")).toHaveLength(2);
  });

  it("is told the nearest real model or tag, and nothing is made", async (context) => {
    const { expect } = context;
    const t = await withAccount(context);
    await expect(t.nim.deploy({ model: "lama-3.1-8b" })).rejects.toThrow(`Nearest: ${LLAMA}`);
    await expect(t.nim.deploy({ model: LLAMA, tag: "1.2.9" })).rejects.toThrow("Nearest: 1.2.2");
    await expect(t.nim.deploy({ model: LLAMA, storageSize: "50GB" })).rejects.toThrow("storageSize");
    await expect(t.nim.deploy({ model: LLAMA, storageClass: "Not A Name" })).rejects.toThrow("storageClassName");
    expect([await names(PersistentVolumeClaims, t), await names(ServingRuntimes, t)]).toEqual([[], []]);
  });

  it("is stopped early by an Account that is not ready", async (context) => {
    const { expect } = context;
    const t = await nimTenant(sandbox, context);
    await t.create();
    await expect.poll(t.statuses).toMatchObject({ AccountStatus: "False" });
    expect(await t.cli(["nim", "deploy", LLAMA])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("is not ready: The Secret"),
    });
  });

  it("learns why a model does not start, and keeps its cache", async (context) => {
    const { expect } = context;
    const t = await withAccount(context);
    sandbox.serving.failing.set("oom", "CUDA out of memory");
    await t.nim.deploy({ model: LLAMA, name: "oom" });
    await expect(t.nim.waitUntilReady("oom")).rejects.toThrow("oom failed to start: CUDA out of memory");
    await expect(t.nim.deploy({ model: LLAMA, name: "oom" })).rejects.toThrow("already exists");
    await t.nim.undeploy("oom");
    const again = await t.nim.deploy({ model: LLAMA, name: "oom" });
    expect(again.objects.map(({ kind }) => kind)).toEqual(["ServingRuntime", "InferenceService"]);
  });

  it("gets a trimmed copy of a key that was saved with a line end", async (context) => {
    const { expect } = context;
    const t = await withAccount(context);
    await t.putKey(`${t.key}\n`);
    await t.nim.deploy({ model: LLAMA });
    expect(secretValue(await sandbox.admin.get(Secrets, t.ref("nvidia-nim-secrets")), "NGC_API_KEY")).toBe(t.key);
  });

  it("checks the key in a Secret", async (context) => {
    const { expect } = context;
    const t = await withAccount(context);
    const { url, caFile } = sandbox.ngc;
    const result = await t.cli([
      "nim",
      "check",
      "--secret",
      "key",
      "--api-url",
      url,
      "--registry-url",
      url,
      "--auth-url",
      url,
      "--ca-file",
      caFile,
    ]);
    expect(result).toMatchObject({ code: 0, stdout: expect.stringContaining("3 of 3 models") });
  });
});

it("copies Secrets into another namespace, hides them in a dry run, and removes only what nothing else uses", async (context) => {
  const { expect } = context;
  const [t, project] = await Promise.all([withAccount(context), sandbox.tenant(context)]);
  const account = `${t.namespace}/nim`;
  const dry = await sandbox.cli(["-n", project.namespace, "nim", "deploy", LLAMA, "--account", account, "--dry-run"]);
  expect(
    parseDocuments(dry.stdout, "output")
      .slice(0, 2)
      .map(({ data }) => data),
  ).toEqual([{ NGC_API_KEY: "(hidden)" }, { ".dockerconfigjson": "(hidden)" }]);
  expect(await names(Secrets, project)).toEqual([]);

  const { namespace } = project;
  const spec = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } };
  await sandbox.admin.create(PersistentVolumeClaims, { metadata: { name: "mine", namespace }, spec });
  const { nim } = await connect({ kubeconfig: sandbox.adminKubeconfig, namespace });
  for (const name of ["a", "b"]) await nim.deploy({ model: LLAMA, account, name, claim: "mine", subPath: name });
  expect(await nim.undeploy("a")).toEqual(["InferenceService/a", "ServingRuntime/a"]);
  expect(await nim.undeploy("b", { keepCache: false })).toEqual([
    "InferenceService/b",
    "Secret/ngc-secret",
    "Secret/nvidia-nim-secrets",
    "ServingRuntime/b",
  ]);
  expect(await names(PersistentVolumeClaims, project)).toEqual(["mine"]);
});

it("never trusts an old Secret, and sends a new key only to the namespaces that the Account names", async (context) => {
  const { expect } = context;
  const [t, project, reader] = await Promise.all([
    withAccount(context),
    sandbox.tenant(context),
    sandbox.tenant(context),
  ]);
  const account = `${t.namespace}/nim`;
  const secret = ({ namespace }, name) => sandbox.admin.get(Secrets, { name, namespace });
  const keyIn = async (tenant, name = "nvidia-nim-secrets") => secretValue(await secret(tenant, name), "NGC_API_KEY");
  const old = ({ namespace }, labels = {}) =>
    sandbox.admin.create(Secrets, {
      metadata: { name: "nvidia-nim-secrets", namespace, labels },
      data: secretData({ NGC_API_KEY: "old" }),
    });
  await Promise.all([old(project), old(reader, { "slipway.dev/nim-deployed": "true" })]);

  const { nim } = await connect({ kubeconfig: sandbox.adminKubeconfig, namespace: project.namespace });
  const copy = (await nim.deploy({ model: LLAMA, account })).objects[0].metadata.name;
  expect([await keyIn(project), await keyIn(project, copy)]).toEqual(["old", t.key]);

  const rules = [Accounts, Secrets, ConfigMaps, Templates].map((kind) => allow(["get"], kind));
  await sandbox.admin.create(Roles, { metadata: t.ref("reader"), rules });
  await sandbox.admin.create(RoleBindings, {
    metadata: t.ref("reader"),
    roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "Role", name: "reader" },
    subjects: [{ kind: "User", name: reader.user }],
  });
  const deployed = await reader.cli(["nim", "deploy", LLAMA, "--account", account]);
  expect([deployed.stderr, await keyIn(reader)]).toEqual([expect.stringContaining("nim-shared-with"), t.key]);

  const rotated = `nvapi-next-${t.namespace}`;
  sandbox.ngc.keys.add(rotated);
  await t.putKey(rotated);
  await expect.poll(async () => keyInPullSecret(await secret(project, "ngc-secret"))).toBe(rotated);
  await t.ready();
  expect([await keyIn(project, copy), await keyIn(project), await keyIn(reader)]).toEqual([rotated, "old", t.key]);

  // Whoever may edit the Account, but may not read its key, cannot send that key elsewhere.
  await sandbox.admin.patch(Roles, t.ref("reader"), { rules: [allow(["patch"], Accounts)] });
  const annotations = { "slipway.dev/nim-shared-with": reader.namespace };
  await expect
    .poll(() =>
      reader.client.patch(Accounts, t.ref("nim"), { metadata: { annotations } }, { dryRun: true }).catch(String),
    )
    .toContain("may not read the Secret");
});

it("gets a machine once the cache is full, and returns it on undeploy", async (context) => {
  const { expect } = context;
  await sandbox.deploy({ ...NIM, parts: ["nim", "queue", "capacity"] });
  const [t, stock] = await Promise.all([withAccount(context), machineSetStock(sandbox)]);
  context.onTestFinished(async () => void (await stock.remove()));
  const before = (await stock.machines()).length;
  const { objects } = await t.nim.deploy({ model: LLAMA, name: "chat", profile: "a1", machineTypes: [stock.type] });
  // The claim is not among them, because the download came first.
  expect(objects.map(({ kind }) => kind)).toEqual(["ServingRuntime", "AppWrapper"]);
  await t.nim.waitUntilReady("chat", { timeoutMs: 40_000 });
  expect(await stock.machines()).toHaveLength(before + 1);
  const { predictor } = (await sandbox.admin.get(InferenceServices, t.ref("chat"))).spec;
  expect(predictor).toMatchObject({
    nodeSelector: { [OWNER_LABEL]: expect.any(String) },
    labels: { "appwrapper.mcad.ibm.com": "chat" },
  });
  expect(predictor).not.toHaveProperty("containers");
  expect(await t.nim.undeploy("chat")).toContain("AppWrapper/chat");
  await expect.poll(stock.machines).toHaveLength(before);
});
