// Fetching and rendering, with the real kustomize and no cluster.
import { createHash } from "node:crypto";
import { readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { beforeAll, describe, expect, it } from "vitest";
import { renderKfDef } from "../../../src/mesh/client.js";
import { meshSettings } from "../../../src/mesh/settings.js";
import { findProgram } from "../../../src/sandbox/programs/find.js";
import { parseDocuments } from "../../../src/support/documents.js";
import { packagePath } from "../../../src/support/package.js";
import { runCli, scratchDirectory } from "../../support/index.js";
import { application, configMap, directoryOf, specOf, tarballOf, tarOf, useRepoServer } from "./repos.js";

const serve = useRepoServer();
const SIMPLE = application("app", [configMap("one")]);
let kustomize: string;
beforeAll(async () => {
  kustomize = await findProgram("kustomize");
});

async function render(spec, settings = {}, assumptions = {}): Promise<Record<string, never>[]> {
  const workDirectory = scratchDirectory();
  const options = {
    settings: meshSettings.parse({ kustomize, workDirectory, ...settings }),
    signal: new AbortController().signal,
  };
  const kfdef = { metadata: { name: "platform", namespace: "team" }, spec };
  const rendering = renderKfDef(kfdef, { platform: "openshift", domain: "apps.test", ...assumptions }, options);
  return (await rendering.finally(() => expect(readdirSync(workDirectory)).toEqual([]))).objects as never;
}

const renderFiles = (files, applications: Array<string | object> = ["app"], plugin = undefined) =>
  render(specOf("file:.", applications, plugin), { localRoot: directoryOf(files) });
const failure = (reason, message) => ({ reason, message: expect.stringMatching(message) });

it("fills in the variables that the admin has set, and no others", async () => {
  const files = {
    ...application("app", [], { configMapGenerator: [{ name: "params", envs: ["params.env"] }] }),
    "app/base/params.env": "image=none\n",
  };
  const variable = (name) => `\${${name}}`;
  const parameters = [{ name: "image", value: ["REGISTRY", "HOME", "constructor"].map(variable).join("/") }];
  const spec = specOf("file:.", ["app"]);
  Object.assign(spec.applications[0].kustomizeConfig, { parameters });
  const [{ data }] = await render(spec, { localRoot: directoryOf(files), variables: { REGISTRY: "mirror.test" } });
  expect(data).toEqual({ image: `mirror.test/${variable("HOME")}/${variable("constructor")}` });
});

describe("overlays and parameters", () => {
  const patch = (key) => configMap("one", { [key]: "yes" });
  const files = {
    ...application("app", [configMap("one", { base: "yes", where: "$(namespace)" })], {
      configMapGenerator: [{ name: "params", env: "params.env" }],
      generatorOptions: { disableNameSuffixHash: true },
      vars: [
        {
          name: "namespace",
          objref: { apiVersion: "v1", kind: "ConfigMap", name: "params" },
          fieldref: { fieldpath: "data.namespace" },
        },
      ],
      configurations: ["vars.yaml"],
    }),
    "app/base/params.env": "\uFEFFnamespace=x\r\nappName=x\r\nsize=small\r\ncolour=red\r\n",
    "app/base/vars.yaml": { varReference: [{ path: "data/where", kind: "ConfigMap", apiGroup: "", name: "ignored" }] },
    "app/overlays/a/kustomization.yaml": {
      bases: ["../../base"],
      patchesStrategicMerge: ["p.yaml"],
      commonLabels: { by: "a" },
    },
    "app/overlays/a/p.yaml": patch("a"),
    "app/overlays/b/kustomization.yaml": {
      resources: ["../../base"],
      patches: [{ path: "../../../shared/p.yaml" }],
      commonLabels: { by: "b" },
    },
    "shared/p.yaml": patch("b"),
    "app/overlays/extra/kustomization.yaml": { resources: ["two.yaml"], namePrefix: "extra-" },
    "app/overlays/extra/two.yaml": configMap("two"),
    "app/overlays/service-mesh/kustomization.yaml": {
      bases: ["../../base"],
      configMapGenerator: [{ name: "params", behavior: "merge", envs: ["ossm.env"] }],
    },
  };
  const named = (objects, name) => objects.filter(({ metadata }) => metadata.name === name);

  it("holds the base once under several overlays", async () => {
    const objects = await renderFiles(files, [{ path: "app", overlays: ["a", "b", "extra"] }]);
    expect(named(objects, "one")).toEqual([
      configMap("one", { base: "yes", a: "yes", b: "yes", where: "team" }, { namespace: "team", labels: { by: "b" } }),
    ]);
    expect(named(objects, "extra-two")).toHaveLength(1);
  });

  it("replaces parameters and adds none", async () => {
    const parameters = { size: "$& large", colour: "", unknown: "x", namespace: "elsewhere" };
    const [params] = named(await renderFiles(files, [{ path: "app", parameters }]), "params");
    expect(params.data).toEqual({ namespace: "elsewhere", appName: "platform", size: "$& large", colour: "red" });
    expect(params.metadata.namespace).toBe("elsewhere");
  });

  it.each([[[]], [["service-mesh"]]])("takes the mesh overlay once with the plugin, given %j", async (overlays) => {
    const [params] = named(await renderFiles(files, [{ path: "app", overlays }], {}), "params");
    expect(params.data).toMatchObject({ USE_ISTIO: "true", ISTIO_GATEWAY: "team/odh-gateway" });
  });

  it("builds a path as it is if it has no base, or if an application is named kubeflow-apps", async () => {
    const own = {
      "kubeflow-apps/kustomization.yaml": { resources: ["../app/base"] },
      "app/kustomization.yaml": { resources: ["overlays/extra"] },
    };
    const [params] = named(
      await renderFiles({ ...files, ...own }, [{ path: "app/base", parameters: { size: "large" } }]),
      "params",
    );
    expect(params.data.size).toBe("small");
    const objects = await renderFiles({ ...files, ...own }, ["app", "kubeflow-apps"]);
    expect(objects.map(({ metadata }) => metadata.name)).toEqual(["extra-two", "one", "params"]);
  });

  it("runs built-in transformers from an overlay, with their files", async () => {
    const transformer = { apiVersion: "builtin", kind: "PatchTransformer", metadata: { name: "p" }, path: "p.yaml" };
    const overlay = {
      "app/overlays/t/kustomization.yaml": { bases: ["../../base"], transformers: ["t.yaml"] },
      "app/overlays/t/t.yaml": transformer,
      "app/overlays/t/p.yaml": configMap("one", { t: "yes" }, { namespace: "team" }),
    };
    const [one] = await renderFiles({ ...SIMPLE, ...overlay }, [{ path: "app", overlays: ["t"] }]);
    expect(one.data).toEqual({ t: "yes" });
  });

  it("lets the last of a manifest's repeated keys win, and leaves a generator's file as it is", async () => {
    const repeated = "size: small\nsize: large\n";
    const objects = await renderFiles({
      ...application("app", [], { configMapGenerator: [{ name: "verbatim", files: ["data.yaml"] }] }),
      "app/base/objects.yaml": `apiVersion: v1\nkind: ConfigMap\nmetadata: { name: one }\ndata: { size: small, size: large }`,
      "app/base/data.yaml": repeated,
    });
    expect(objects.map(({ data }) => data)).toEqual([{ size: "large" }, { "data.yaml": repeated }]);
  });

  it("applies an object of two applications once, in its last form", async () => {
    const twice = {
      ...application("a", [configMap("one", { from: "a" })]),
      ...application("b", [configMap("one", { from: "b" })]),
    };
    expect((await renderFiles(twice, ["a", "b"])).map(({ data }) => data)).toEqual([{ from: "b" }]);
  });
});

describe("a kustomization", () => {
  const outside = join(directoryOf({ "private.yaml": configMap("private") }), "private.yaml");
  const builtin = (kind, fields = {}) =>
    JSON.stringify({ apiVersion: "builtin", kind, metadata: { name: "x" }, ...fields });

  it.each([
    ["an absolute resource", { resources: [outside] }, /leaves the repository/],
    ["a climbing resource", { resources: [`${"../".repeat(12)}${outside}`] }, /leaves the repository/],
    ["a generator's file", { configMapGenerator: [{ name: "x", files: [`k=${outside}`] }] }, /leaves the repository/],
    ["a field in another case", { SecretGenerator: [{ name: "x", Envs: [outside] }] }, /leaves the repository/],
    ["a patch", { patchesJson6902: [{ path: outside }] }, /leaves the repository/],
    ["a built-in plugin's file", { generators: [builtin("ConfigMapGenerator", { files: [outside] })] }, /leaves/],
    ["a Helm chart", { helmCharts: [{ name: "x" }] }, /Helm charts are not rendered/],
    ["Helm as a plugin", { generators: [builtin("HelmChartInflationGenerator")] }, /not one of the built-ins/],
    ["another plugin", { transformers: ['{"apiVersion":"example.com/v1","kind":"Run"}'] }, /not one of the built-ins/],
    ["a missing file", { resources: ["lost.yaml"] }, /kustomization.yaml: the repository has no app\/base\/lost.yaml/],
    ["itself", { resources: ["."] }, /kustomize: .*cycle/],
  ])("is refused if it names %s", async (_what, kustomization, message) => {
    const files = application("app", [configMap("one")], kustomization);
    await expect(renderFiles(files)).rejects.toMatchObject(failure("RenderFailed", message));
  });

  it("fetches no remote base or file", async () => {
    const remote = serve(Buffer.from(JSON.stringify(configMap("remote"))));
    for (const field of ["resources", "bases", "components", "patchesStrategicMerge", "transformers"]) {
      const files = application("app", [configMap("one")], { [field]: [remote.uri] });
      await expect(renderFiles(files)).rejects.toMatchObject(failure("RenderFailed", /remote bases/));
    }
    expect(remote.requests).toBe(0);
  });

  it("follows no link out of a local directory", async () => {
    const localRoot = directoryOf(application("app", [], { resources: ["link.yaml"] }));
    symlinkSync(outside, join(localRoot, "app/base/link.yaml"));
    const rendering = render(specOf("file:.", ["app"]), { localRoot });
    await expect(rendering).rejects.toMatchObject(failure("RenderFailed", /leaves the repository/));
  });

  it.each([
    [{ kustomize: "no-such-kustomize" }, /cannot find the program no-such-kustomize/],
    [{ limits: { renderTimeout: "1ms" } }, /not rendered within the limit/],
  ])("is not built with the settings %j", async (settings, message) => {
    const rendering = render(specOf("file:.", ["app"]), { localRoot: directoryOf(SIMPLE), ...settings });
    await expect(rendering).rejects.toMatchObject(failure("RenderFailed", message));
  });
});

describe("a repository", () => {
  const sha256 = (bytes) => createHash("sha256").update(bytes).digest("hex");
  const link = (path, linkpath, type = "SymbolicLink") => ({ path, linkpath, type });
  const file = (path, text = "x") => ({ path, text });

  it("is fetched through redirects, with its links, and matched against its pin", async () => {
    const tarball = tarOf([
      file("top/app/base/kustomization.yaml", "resources: [soft.yaml]"),
      file("top/one.yaml", JSON.stringify(configMap("one"))),
      link("top/hard.yaml", "top/one.yaml", "Link"),
      link("top/app/base/soft.yaml", "../../hard.yaml"),
    ]);
    const { uri } = serve(serve(tarball).uri);
    expect(await render(specOf(`${uri}#sha256=${sha256(tarball)}`, ["app"]))).toHaveLength(1);
    const wrong = render(specOf(`${uri}#sha256=${sha256("other")}`, ["app"]));
    await expect(wrong).rejects.toMatchObject(failure("RepoFetchFailed", `its SHA-256 is ${sha256(tarball)}`));
  });

  it.each([
    ["a climbing path", tarOf([file("top/../../x")]), {}, /the path .* leaves/],
    ["an absolute path", tarOf([file(join(scratchDirectory(), "x"))]), {}, /the path .* leaves/],
    ["a climbing link", tarOf([file("top/x"), link("top/l", "..")]), {}, /the link top\/l leaves/],
    ["an absolute link", tarOf([file("top/x"), link("top/l", scratchDirectory())]), {}, /the link top\/l leaves/],
    ["a hard link outwards", tarOf([file("top/x"), link("top/l", "../x", "Link")]), {}, /the link top\/l leaves/],
    [
      "a link inside a link",
      tarOf([file("top/a/x"), link("top/a/up", ".."), link("top/a/up/l", "../..")]),
      {},
      /link top\/a\/up/,
    ],
    ["too many files", tarOf([file("a"), file("b"), file("c")]), { files: 2 }, /limit of 2 files/],
    ["too much content", tarOf([file("a", "x".repeat(2 << 20))]), { unpackedMiB: 1 }, /unpacks to more .* 1 MiB/],
    ["endless padding", gzipSync(Buffer.alloc(2 << 20)), { unpackedMiB: 1 }, /unpacks to more .* 1 MiB/],
    ["too large a download", Buffer.alloc(2 << 20), { downloadMiB: 1 }, /larger than the limit of 1 MiB/],
    [
      "a sign-in page",
      Buffer.from("<html><title>Sign in\n · GitLab</title>"),
      {},
      /tarball: 127.0.0.1:\d+ answered with a web page titled "Sign in · GitLab"/,
    ],
    ["half a tarball", tarballOf(SIMPLE).subarray(0, 60), {}, /not a gzipped tarball/],
    ["gzipped text", gzipSync("text ".repeat(300)), {}, /not a sound tarball/],
    ["an error", 503, {}, /^repo manifests: 127.0.0.1:\d+ answered 503$/],
    ["a redirect to a file", `file://${scratchDirectory()}`, {}, /redirects from http: to file:/],
    ["no answer", undefined, { fetchTimeout: "200ms" }, /not fetched within the limit/],
  ])("is refused for %s", async (_what, reply, limits, message) => {
    const rendering = render(specOf(serve(reply).uri, ["app"]), { limits });
    await expect(rendering).rejects.toMatchObject(failure("RepoFetchFailed", message));
  });

  it("is local only below the configured root", async () => {
    const spec = specOf(`file://${directoryOf(SIMPLE)}`, ["app"]);
    await expect(render(spec)).rejects.toMatchObject(failure("RepoFetchFailed", /localRoot is not set/));
    const elsewhere = render(spec, { localRoot: scratchDirectory() });
    await expect(elsewhere).rejects.toMatchObject(failure("RepoFetchFailed", /there is no .* below/));
  });
});

describe("slipway mesh render", () => {
  const example = packagePath("examples", "mesh", "kfdef.yaml");
  const cli = (args, input = undefined) => runCli(["mesh", "render", "--kustomize", kustomize, ...args], { input });

  it("prints the example without a cluster, and hides every secret", async () => {
    const { code, stdout, stderr } = await cli(["-f", example]);
    expect([code, stderr]).toEqual([
      0,
      "It would also patch: ServiceMeshControlPlane istio-system/basic, Namespace demo.\n",
    ]);
    const objects = parseDocuments(stdout, "output") as Record<string, never>[];
    const secrets = objects.flatMap(({ kind, data, secret }) =>
      kind === "Secret" ? Object.values(data ?? {}) : (secret ?? []),
    );
    expect(secrets).toEqual(Array(5).fill("(hidden)"));
    expect(objects.at(-1)).toMatchObject({ kind: "Deployment", spec: { replicas: 2 } });
  });

  it("adds Sail's CNI on OpenShift only", async () => {
    const kindsOn = async (platform) => {
      const { stdout } = await cli(["-f", example, "--mesh-operator", "sail", "--platform", platform, "-o", "json"]);
      return JSON.parse(stdout).items.map(({ kind }) => kind);
    };
    expect(await kindsOn("openshift")).toEqual(expect.arrayContaining(["IstioCNI", "Istio", "OAuthClient"]));
    expect(await kindsOn("kubernetes")).not.toContain("IstioCNI");
  });

  it.each([
    ["kind: Pod", [], "standard input holds 0 KfDefs, but one is expected"],
    ["kind: KfDef\nmetadata: {}", [], "metadata.name"],
    [readFileSync(example, "utf8"), ["-n", "other"], "names the namespace demo, but --namespace is other"],
    [readFileSync(example, "utf8").replace(/domain: .*/, ""), [], "Pass --domain"],
  ])("explains bad input %#", async (input, args, message) => {
    expect(await cli(["-f", "-", ...args], input)).toEqual({
      code: 1,
      stdout: "",
      stderr: expect.stringContaining(message),
    });
  });
});
