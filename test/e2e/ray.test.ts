// Real Ray, behind the router stand-in, with the certificates and the token that Slipway arranged. One cluster serves most.

import { mkdir, readFile, realpath, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { connect as connectTls } from "node:tls";
import { beforeAll, expect, it } from "vitest";
import { ConfigMaps, Nodes } from "../../src/api/core.js";
import { Pods } from "../../src/api/pod.js";
import { RayClusters } from "../../src/api/ray.js";
import { createRay } from "../../src/ray/client.js";
import { activityIn } from "../../src/ray/controllers/activity.js";
import { withHead } from "../../src/ray/controllers/head.js";
import { connectJobs } from "../../src/ray/jobs/client.js";
import { DashboardHttp } from "../../src/ray/jobs/http.js";
import { readDirectory } from "../../src/ray/jobs/local-files.js";
import { hasLongLivedWork } from "../../src/ray/jobs/long-lived-work.js";
import { findProgram } from "../../src/sandbox/programs/find.js";
import { packagePath } from "../../src/support/package.js";
import { describeWithPeers, KUBERAY, run, scratchDirectory, type Tenant, useSandbox } from "../support/index.js";

const NAME = "real";
describeWithPeers("a real Ray cluster", [KUBERAY], (peers) => {
  const sandbox = useSandbox({ peers, parts: ["ray", "queue", "capacity"], ray: true });
  let user: Tenant;
  let env: NodeJS.ProcessEnv;

  const job = (verb: string, ...args: string[]) => user.cli(["job", verb, "--cluster", NAME, ...args]);

  beforeAll(async () => {
    user = await sandbox.tenant();
    env = { CODEFLARE_TLS_DIR: scratchDirectory() };
    const up = await user.cli(["ray", "up", NAME, "--workers=0", "--via=plain", "--wait", "--timeout=4m"]);
    expect(up, up.stderr).toMatchObject({ code: 0 });
  }, 300_000);

  it("serves the whole Jobs API, and reports a failure by its exit code", async () => {
    const failed = await job("submit", "--id=fails", "--env=WORD=it's", "--", "sh", "-c", 'echo "$WORD"; exit 7');
    expect(failed).toMatchObject({ code: 7, stdout: expect.stringContaining("it's\n") });
    expect((await job("submit", "--id=fails", "--", "true")).stderr).toMatch(/already exists/);

    const jobs = await createRay(user.client).jobs(NAME);
    const id = await jobs.submit({ entrypoint: "sleep 600", metadata: { team: "a" } });
    await expect.poll(async () => (await jobs.get(id)).status, { timeout: 120_000, interval: 500 }).toBe("RUNNING");
    await expect(jobs.delete(id)).rejects.toThrow(/non-terminal/);
    expect((await job("stop", id)).stderr).toContain("STOPPED");
    expect(await jobs.list()).toContainEqual(expect.objectContaining({ id, metadata: { team: "a" } }));
    await jobs.delete(id);
    await expect(jobs.get(id)).rejects.toMatchObject({ status: 404 });
    jobs.close();
  });

  it("refuses a caller with no token or a wrong one", async () => {
    const forward = await createRay(user.client).dashboard(NAME, { portForward: true });
    const ask = async (token?: string) => (await connectJobs({ address: forward.url, token })).rayVersion();
    await expect(ask()).rejects.toMatchObject({ status: 401 });
    await expect(ask("wrong")).rejects.toMatchObject({ status: 403 });
    expect(await ask(forward.token)).toMatch(/^2\./);
    forward.close();
  });

  it("lets Python's ray.init through the passthrough Route, with our certificate and not without", async () => {
    const variables = JSON.parse((await user.cli(["ray", "env", NAME, "-o", "json"], { env })).stdout);
    const python = join(dirname(await realpath(await findProgram("ray"))), "python3");
    // The resolver in gRPC answers for names under localhost by itself.
    const isolated = {
      HOME: scratchDirectory(),
      no_proxy: "*",
      no_grpc_proxy: ".localhost",
      RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER: "0",
    };
    const result = await run(python, [packagePath("examples/ray/client.py")], { env: { ...isolated, ...variables } });
    expect(result, result.stderr).toMatchObject({ code: 0, stdout: expect.stringContaining("squares: [0, 1, 4, 9]") });

    // The idle timeout relies on clients showing up in this list.
    const listed = JSON.parse((await job("list", "-o", "json")).stdout);
    expect(listed).toContainEqual(expect.objectContaining({ type: "DRIVER" }));

    const { hostname: servername, port } = new URL(variables.RAY_ADDRESS);
    const [ca, cert, key] = await Promise.all(
      ["CA_CERT", "SERVER_CERT", "SERVER_KEY"].map((name) => readFile(variables[`RAY_TLS_${name}`])),
    );
    const greets = (identity: object) =>
      new Promise((resolve) => {
        const socket = connectTls({
          host: "127.0.0.1",
          port: Number(port),
          servername,
          ca,
          ALPNProtocols: ["h2"],
          ...identity,
        });
        socket.once("data", () => resolve(Boolean(socket.destroy())));
        socket.on("error", () => undefined).once("close", () => resolve(false));
      });
    expect(await greets({ cert, key })).toBe(true);
    expect(await greets({})).toBe(false);
  });

  it("runs a RayJob from the files in its Secret, with its command and variables as typed", async () => {
    const directory = scratchDirectory();
    await writeFile(join(directory, "show.sh"), `printf '[%s]' "$WORD" "$@"\n`);
    const word = '$(id) `id` $$ "it\'s" \\ && x';
    const flags = ["--cluster", NAME, "--working-dir", directory, `--env=WORD=${word}`, "--wait"];
    const command = `sh show.sh 'a  b' '$HOME' "c'd" && printf '[%s]\\377\\n' $((1 + 1)) # end`;
    const result = await user.cli(["rayjob", "submit", "files", ...flags, "--", command]);
    expect(result, result.stderr).toMatchObject({ code: 0, stderr: expect.stringContaining("Complete") });
    const logs = await user.cli(["rayjob", "logs", "files"]);
    // Ray may write a line of its own between the two commands' output.
    for (const part of [`[${word}][a  b][$HOME][c'd]`, "[2]\uFFFD\n"]) expect(logs.stdout, logs.stderr).toContain(part);
    // The submitter's pod would go with a bought machine.
    const { namespace } = user;
    await expect.poll(() => user.client.find(ConfigMaps, { name: "files-log-0", namespace })).toBeDefined();
    for (const pod of await user.client.list(Pods, { namespace, labelSelector: "job-name=files" })) {
      await sandbox.admin.delete(Pods, pod, { gracePeriodSeconds: 0 });
    }
    expect(await user.cli(["rayjob", "logs", "files", "-f"])).toMatchObject({ code: 0, stdout: logs.stdout });
  });

  it("gives the log and the result of a job that prints a byte that is not UTF-8", async () => {
    const result = await job("submit", "--", String.raw`printf 'before \377 after\n'`);
    expect(result, result.stderr).toMatchObject({ code: 0, stdout: expect.stringContaining("before \uFFFD after") });
  });

  it("counts a detached actor as work, by its dashboard and by its metrics", async () => {
    const { url, token, close } = await createRay(user.client).dashboard(NAME, { portForward: true });
    const http = await DashboardHttp.open({ url, token: async () => token, onClose: close });
    const cluster = await user.client.get(RayClusters, { name: NAME, namespace: user.namespace });
    const byMetrics = async () =>
      activityIn(
        await withHead(user.client, cluster, undefined, (head) => head.text({ method: "GET", path: "/metrics" }), 8080),
      )?.state;
    const SLOWLY = { timeout: 60_000, interval: 500 };
    expect(await hasLongLivedWork(http, {})).toBe(false);
    await expect.poll(byMetrics, SLOWLY).toBe("Idle");
    const code =
      "import ray; ray.get(ray.remote(type('A', (), {})).options(name='a', lifetime='detached').remote().__ray_ready__.remote())";
    expect(await job("submit", "--", "python", "-c", code)).toMatchObject({ code: 0 });
    expect(await hasLongLivedWork(http, {})).toBe(true);
    await expect.poll(byMetrics, SLOWLY).toBe("Busy");
    http.close();
  });

  it("runs the tutorial's commands", async () => {
    await user.cli(["ray", "down", NAME, "--wait"]);
    const page = await readFile(packagePath("docs", "tutorial.md"), "utf8");
    const blocks = [...page.matchAll(/```sh\n(.*?)```/gs)].map(([, block]) => block);
    // This suite's sandbox and its user stand for the first block.
    expect(blocks.shift()).toContain("slipway sandbox up");
    const script = ['slipway() { "$NODE" dist/slipway.js "$@"; }', ...blocks].join("\n");
    const options = { kubeconfig: user.kubeconfig, cwd: packagePath(), env: { ...env, NODE: process.execPath } };
    const { code, stdout, stderr } = await run("sh", ["-ec", script], options);
    expect({ code, stdout }, stdout + stderr).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(
        /tasks ran on 1 GPU.*2 of 2 ready.*2 ranks agree on 499500.*Succeeded.*rank 1 of 2/s,
      ),
    });
    const cost = stdout.slice(stdout.lastIndexOf("rank 1 of 2"));
    for (const workload of ["demo", "train"]) expect(cost).toMatch(new RegExp(`${workload}.* \\d+\\.\\d\\d`));
  }, 600_000);

  it("runs the SDK example, which takes its cluster down again", async (context) => {
    const node = await sandbox.kubelets.addNode({ name: "ray-gpus", cpu: 16, memoryMb: 65_536, gpus: 1 });
    context.onTestFinished(async () => void (await sandbox.admin.delete(Nodes, node)));
    const options = { kubeconfig: user.kubeconfig, env };
    const script = run(process.execPath, [packagePath("examples/ray/run-job.mjs")], options);
    context.onTestFinished(() => void script.child.kill("SIGKILL"));
    const result = await script;
    expect(result, result.stderr).toMatchObject({ code: 0, stdout: expect.stringContaining("tasks ran on 1 GPU") });
    await expect.poll(async () => (await createRay(user.client).status("example")).state).toBe("Unknown");
  });
});

it("uploads the same files as Ray's own client", async () => {
  const directory = scratchDirectory();
  const files = {
    ".gitignore": "*.env\nbuild/\n/top.txt\n",
    ".rayignore": "*.bin\n!keep.bin\n",
    "sub/.gitignore": "!a.env\n*.log\n",
    ...Object.fromEntries(
      "main.py top.txt a.env a.bin keep.bin x.log build/o venv/v sub/a.env sub/top.txt sub/x.log sub/__pycache__/c"
        .split(" ")
        .map((path) => [path, ""]),
    ),
  };
  await mkdir(join(directory, "empty"));
  for (const [path, text] of Object.entries(files)) {
    await mkdir(dirname(join(directory, path)), { recursive: true });
    await writeFile(join(directory, path), text);
  }
  const code = `import pathlib, sys, zipfile
from ray._private import ray_constants
from ray._private.runtime_env.packaging import create_package
create_package(sys.argv[1], pathlib.Path("ray.zip"), True, excludes=ray_constants.get_runtime_env_default_excludes())
print("\\n".join(zipfile.ZipFile("ray.zip").namelist()))`;
  const python = join(dirname(await realpath(await findProgram("ray"))), "python3");
  const theirs = await run(python, ["-c", code, directory], { cwd: scratchDirectory() });
  const ours = (await readDirectory(directory, { maxBytes: 1000 })).map(({ path }) => path);
  expect(ours.sort(), theirs.stderr).toEqual(theirs.stdout.trim().split("\n").sort());
});
