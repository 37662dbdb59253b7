import { mkdir, mkdtemp, rm, symlink, truncate, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { pipeline } from "node:stream";
import { unzipSync } from "fflate";
import { afterEach, beforeEach, describe, expect, it, vi } from "vitest";
import { startJobsApi } from "../../../test/support/jobs-api.js";
import { listen } from "../../support/server.js";
import { connectJobs } from "./client.js";
import { readDirectory } from "./local-files.js";
import type { Jobs } from "./types.js";

let api: Awaited<ReturnType<typeof startJobsApi>>;
let jobs: Jobs;
let root: string;

beforeEach(async () => {
  api = await startJobsApi("secret");
  jobs = await connectJobs({ address: `${api.url}/`, token: "secret\n" });
  root = await mkdtemp(join(tmpdir(), "slipway-jobs-"));
});
afterEach(async () => {
  jobs.close();
  api.close();
  await rm(root, { recursive: true });
});

async function files(contents: Record<string, string>) {
  for (const [path, content] of Object.entries(contents)) {
    await mkdir(dirname(join(root, path)), { recursive: true });
    await writeFile(join(root, path), content, { mode: path.endsWith(".sh") ? 0o755 : 0o644 });
  }
}
const envOf = (id: string) => api.jobs.get(id)?.runtime_env as Record<string, string>;
const namesIn = (uri = "") => Object.keys(unzipSync(api.packages.get(uri) as Buffer));

describe("submitting", () => {
  it("uploads one directory once for two jobs, and again after a change", async () => {
    await files({ "main.py": "1" });
    const submit = () => jobs.submit({ entrypoint: "python main.py", workingDir: root });
    const puts = () => api.calls.filter((call) => call.startsWith("PUT")).length;
    await submit();
    await submit();
    expect([puts(), api.jobs.size]).toEqual([1, 2]);
    await files({ "main.py": "2" });
    await submit();
    expect(puts()).toBe(2);
  });

  it("leaves out what Git, Ray and the caller ignore, and follows links but not round in a circle", async () => {
    const skipped = [".git/HEAD", "venv/x", "a/__pycache__/x", "x.log", "a/data/x", "big.bin", "a/secret"];
    await files({
      ...Object.fromEntries([...skipped, "a/keep.log", "données.py", "run.sh", "secret"].map((path) => [path, "x"])),
      ".gitignore": "\uFEFF*.log\r\n",
      ".rayignore": "data/",
      "a/.gitignore": "!keep.log\n/secret",
    });
    await mkdir(join(root, "empty"));
    await symlink(root, join(root, "a", "loop"));
    await symlink("run.sh", join(root, "link"));
    await symlink("nowhere", join(root, "broken"));
    const id = await jobs.submit({ entrypoint: "x", workingDir: root, excludes: ["*.bin"] });
    const kept = [".gitignore", ".rayignore", "a/.gitignore", "données.py", "empty/", "link", "run.sh", "secret"];
    expect(namesIn(envOf(id).working_dir)).toEqual(kept);
    const executables = (await readDirectory(root, { maxBytes: 1000 })).filter(({ executable }) => executable);
    expect(executables.map(({ path }) => path)).toEqual(["link", "run.sh"]);
  });

  it("honours ignore files up to the repository's root, and names the links that lead out", async () => {
    const skipped = ["repo/out/train/.env", "repo/out/train/a/key.pem", "repo/out/train/data/x", "repo/out/other"];
    await files({
      ...Object.fromEntries([...skipped, "repo/.git/HEAD", "repo/out/train/main.py"].map((path) => [path, "x"])),
      ".gitignore": "*.py",
      "repo/.gitignore": ".env\n*.pem\nout/",
      "repo/out/.rayignore": "/train/data",
    });
    const workingDir = join(root, "repo/out/train");
    await symlink("../other", join(workingDir, "file"));
    await symlink(root, join(workingDir, "folder"));
    const onNotice = vi.fn();
    const upload = async () => namesIn(envOf(await jobs.submit({ entrypoint: "x", workingDir, onNotice })).working_dir);
    expect(await upload()).toEqual(["main.py"]);
    expect(onNotice.mock.calls).toEqual([[`Links that lead out of ${workingDir} are left out: file, folder`]]);

    vi.stubEnv("RAY_RUNTIME_ENV_IGNORE_GITIGNORE", "1");
    expect(await upload().finally(vi.unstubAllEnvs)).toEqual([".env", "a/key.pem", "main.py"]);
  });

  it("takes a single Python file as a module", async () => {
    await files({ "util.py": "1" });
    const id = await jobs.submit({ entrypoint: "x", runtimeEnv: { py_modules: [join(root, "util.py")] } });
    expect(namesIn(envOf(id).py_modules?.[0])).toEqual(["util.py"]);
  });

  it("reads requirements in, keeps a module's folder, and passes remote URIs through", async () => {
    await files({ "r.txt": "\uFEFFnumpy==2 # why\r\n\r\n-r lib/r.txt\r\n", "lib/r.txt": "torch" });
    const runtimeEnv = { py_modules: [join(root, "lib")], env_vars: { EPOCHS: 3 }, working_dir: "s3://b/x.zip" };
    const env = envOf(await jobs.submit({ entrypoint: "x", runtimeEnv, pip: join(root, "r.txt"), env: { A: "b" } }));
    expect(env).toMatchObject({
      working_dir: "s3://b/x.zip",
      pip: ["numpy==2", "torch"],
      env_vars: { EPOCHS: "3", A: "b" },
    });
    expect(namesIn(env.py_modules?.[0])).toEqual(["lib/r.txt"]);
  });

  it("refuses an oversize or missing directory before it sends anything", async () => {
    await files({ "model.bin": "" });
    await truncate(join(root, "model.bin"), 150 * 1024 * 1024);
    await expect(jobs.submit({ entrypoint: "x", workingDir: root })).rejects.toMatchObject({
      message: expect.stringContaining("holds 150 MiB, above the limit of 100 MiB"),
      hint: expect.stringContaining("model.bin"),
    });
    await expect(jobs.submit({ entrypoint: "x", workingDir: join(root, "no") })).rejects.toThrow("no such directory");
    expect(api.calls).toEqual([]);
  });

  it("gives Ray's reason without its traceback, and keeps an id from changing the path", async () => {
    await jobs.submit({ entrypoint: "x", submissionId: "a/b?c" });
    await expect(jobs.submit({ entrypoint: "x", submissionId: "a/b?c" })).rejects.toThrow(
      /500: ValueError: .* exists\.$/,
    );
    expect((await jobs.get("a/b?c")).id).toBe("a/b?c");
    await expect(jobs.delete("..")).rejects.toThrow("is not a job id");
  });
});

describe("deleting", () => {
  it("removes for good a job that has only just ended, and refuses one that runs", async () => {
    const id = await jobs.submit({ entrypoint: "x" });
    await expect(jobs.delete(id)).rejects.toThrow("non-terminal");
    api.end(id, "SUCCEEDED", { end_time: Date.now() - 1500 });
    await jobs.delete(id);
    expect(await jobs.list()).toEqual([]);
  });
});

describe("an address", () => {
  it.each([
    ["127.0.0.1:8265", "http://127.0.0.1:8265"],
    [" localhost:8265/#/jobs", "http://localhost:8265"],
    ["https://ray.example.test/ray/ns/a/", "https://ray.example.test/ray/ns/a"],
  ])("%s is read as %s", async (address, url) => {
    expect((await connectJobs({ address, token: "secret" })).url).toBe(url);
  });

  it.each([
    ["http://ray.example.test", "without TLS"],
    ["ray.example.test:8265", "has no scheme; give https://ray.example.test:8265"],
    ["ray://ray.example.test:10001", "is for ray.init()"],
    ["https://me:word@ray.example.test", "holds a user name"],
  ])("%s is refused before anything is sent", async (address, reason) => {
    await expect(connectJobs({ address, token: "secret" })).rejects.toThrow(reason);
  });
});

it("goes through the proxy that the environment names", async ({ onTestFinished }) => {
  let tunnels = 0;
  const proxy = createServer().on("connect", (_request, socket) => {
    tunnels++;
    const upstream = connect(api.port, "127.0.0.1", () => socket.write("HTTP/1.1 200 OK\r\n\r\n"));
    pipeline(socket, upstream, socket, () => {});
  });
  const port = await listen(proxy, { host: "127.0.0.1", port: 0 }, "a proxy");
  const variables = {
    npm_config_http_proxy: `http://127.0.0.1:${port}`,
    http_proxy: `http://127.0.0.1:${port}`,
    npm_config_no_proxy: "none",
    no_proxy: "none",
  };
  for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, value);
  onTestFinished(() => {
    vi.unstubAllEnvs();
    proxy.close();
  });
  // The stand-in's own address, in a spelling that does not count as local.
  jobs = await connectJobs({
    address: `http://[::ffff:127.0.0.1]:${api.port}`,
    token: "secret",
    insecureSkipTlsVerify: true,
  });
  expect([await jobs.rayVersion(), tunnels]).toEqual(["2.55.1", 1]);
});

describe("following a job", () => {
  function follow(id: string, signal?: AbortSignal) {
    const seen = { text: "" };
    const done = (async () => {
      for await (const text of jobs.tail(id, { signal })) seen.text += text;
      return seen.text;
    })();
    return { seen, done };
  }
  const patiently = { timeout: 20_000 };

  it("goes on after dropped connections and an outage, with no gap or repeat", async () => {
    const id = await jobs.submit({ entrypoint: "x" });
    api.write(id, "one 🚀\n");
    const { seen, done } = follow(id);
    await expect.poll(() => seen.text, patiently).toBe("one 🚀\n");
    api.dropTails();
    api.write(id, "two\n");
    await expect.poll(() => seen.text, patiently).toBe("one 🚀\ntwo\n");

    api.controls.down = true;
    const callsBefore = api.calls.length;
    api.dropTails();
    api.write(id, "three\n");
    api.end(id, "SUCCEEDED");
    await expect.poll(() => api.calls.length, patiently).toBeGreaterThan(callsBefore + 1);
    api.controls.down = false;
    expect(await done).toBe("one 🚀\ntwo\nthree\n");
  });

  it("works behind a proxy that carries no WebSockets", async () => {
    api.controls.webSockets = false;
    const id = await jobs.submit({ entrypoint: "x" });
    api.write(id, "one\n");
    const { seen, done } = follow(id);
    await expect.poll(() => seen.text, patiently).toBe("one\n");
    api.write(id, "two\n");
    api.end(id, "FAILED");
    expect(await done).toBe("one\ntwo\n");
  });

  it("ends on an abort, a time-out, an unknown id or a wrong token", async () => {
    const id = await jobs.submit({ entrypoint: "x" });
    const stop = new AbortController();
    const { done } = follow(id, stop.signal);
    await expect.poll(() => api.tails.size, patiently).toBe(1);
    stop.abort(new Error("enough"));
    await expect(done).rejects.toThrow("enough");
    await expect(jobs.wait(id, { timeoutMs: 50 })).rejects.toMatchObject({ name: "TimeoutError" });
    await expect(follow("other").done).rejects.toMatchObject({ status: 404 });
    jobs = await connectJobs({ address: api.url, token: "wrong" });
    await expect(follow(id).done).rejects.toMatchObject({ status: 403 });
  });
});
