// `slipway run` and the queue's example, as a user who holds only the shipped role. The sandbox really runs the commands.
import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { describe, it } from "vitest";
import { AppWrappers } from "../../../src/api/appwrapper.js";
import { ConfigMaps, Namespaces, Nodes, Secrets, secretData } from "../../../src/api/core.js";
import { OWNER_LABEL } from "../../../src/api/machine-grant.js";
import { Pods } from "../../../src/api/pod.js";
import { packagePath } from "../../../src/support/package.js";
import { scratchDirectory, useSandbox } from "../../support/index.js";

const box = useSandbox({ parts: ["ray", "queue", "capacity"] });

const SMALL = ["--image=example.test/train", "--cpus=10m", "--memory=10Mi"];
const SLOWLY = { timeout: 80_000, interval: 250 };

describe.concurrent("a run", { timeout: 180_000 }, () => {
  it("buys machines for its gang, gives each pod its rank and files, and keeps its logs", async (context) => {
    const { expect } = context;
    const { cli, client, namespace } = await box.tenant(context);
    const labels = { "pod-security.kubernetes.io/enforce": "restricted" };
    await box.admin.patch(Namespaces, { name: namespace }, { metadata: { labels } });
    await client.create(Secrets, { metadata: { name: "hub", namespace }, data: secretData({ HUB: "from a Secret" }) });
    const directory = scratchDirectory();
    await mkdir(join(directory, "@lib"));
    await writeFile(join(directory, ".gitignore"), ".env\n");
    await writeFile(join(directory, ".env"), "KEY=1\n");
    const script = `printf '[%s]' "$PET_NODE_RANK/$PET_NNODES" "$HUB" "$WORD" "$@" $(ls -A | LC_ALL=C sort); echo`;
    await writeFile(join(directory, "@lib", "show.sh"), script);

    const machines = ["--nodes=2", "--gpus=1", "--machine-types=g4dn.xlarge"];
    const given = ["--secret=hub", "--env=WORD=$(RANK) $$", "--working-dir", directory];
    const result = await cli([
      "run",
      "train",
      ...SMALL,
      ...machines,
      ...given,
      "--",
      "sh",
      "@lib/show.sh",
      "$(RANK)",
      "--gpus",
    ]);
    const line = (rank: number) => `[${rank}/2][from a Secret][$(RANK) $$][$(RANK)][--gpus][.gitignore][@lib]\n`;
    expect(result, result.stderr).toMatchObject({ code: 0, stdout: line(0) });
    expect(result.stderr).toMatch(/Machines: 2 g4dn\.xlarge \(0\.\d+ each/);

    const { uid } = (await client.get(AppWrappers, { name: "train", namespace })).metadata;
    await expect.poll(() => box.admin.list(Nodes, { labelSelector: `${OWNER_LABEL}=${uid}` }), SLOWLY).toEqual([]);
    // Kubernetes would do this a minute after their Nodes had gone.
    for (const pod of await client.list(Pods, { namespace }))
      await box.admin.delete(Pods, pod, { gracePeriodSeconds: 0 });
    expect(await cli(["run", "logs", "train", "--rank=1", "-f"])).toMatchObject({ code: 0, stdout: line(1) });
  });

  it("exits with the code of the rank that failed, and shows that rank's last words", async (context) => {
    const { expect } = context;
    const { cli, client, namespace } = await box.tenant(context);
    const cue = join(scratchDirectory(), "cue");
    const first = `echo first; touch ${cue}; sleep 600`;
    const second = `until [ -e ${cue} ]; do sleep 0.1; done; printf 'bad \\377\\n'; exit 7`;
    // A real pod takes a while to end, and the stand-in's next to none.
    const release = box.kubelets.holdTermination({ namespace });
    const running = cli([
      "run",
      "a",
      ...SMALL,
      "--nodes=2",
      "--",
      `if [ $RANK = 0 ]; then ${first}; else ${second}; fi`,
    ]);
    const kept = () => client.get(ConfigMaps, { name: "a-log-0", namespace });
    await expect.poll(kept, SLOWLY).toMatchObject({ data: { log: "first\n" } });
    release();
    const result = await running;
    expect(result, result.stderr).toMatchObject({ code: 7 });
    expect(result.stderr).toContain("The log of rank 1 ends:\n  bad \uFFFD\nFailed: rank 1 exited with code 7");
    expect((await cli(["run", "a", ...SMALL, "--", "true"])).stderr).toContain("slipway run stop a -n");
  });

  it("is listed and stopped by its label, and leaves nothing in the queue if it is refused machines", async (context) => {
    const { expect } = context;
    const { cli, client, namespace } = await box.tenant(context);
    const [, , refused] = await Promise.all([
      cli(["run", "a", ...SMALL, "--gpus=64", "--label=sweep=lr", "--no-wait", "--", "true"]),
      cli(["run", "b", ...SMALL, "--gpus=64", "--no-wait", "--", "true"]),
      cli(["run", "c", ...SMALL, "--gpus=4", "--machine-types=g4dn.xlarge", "--", "true"]),
    ]);
    expect(refused).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/Failed: .*g4dn\.xlarge.*would fit: .*p4d\.24xlarge/),
    });
    const listed = await cli(["run", "list", "-l", "sweep=lr", "-o", "json"]);
    expect(JSON.parse(listed.stdout)).toMatchObject([{ name: "a", state: "Queued" }]);
    expect(await cli(["run", "stop", "-l", ""])).toMatchObject({ code: 2 });
    expect(await cli(["run", "stop", "-l", "sweep=lr"])).toMatchObject({ code: 0, stderr: "Run a is deleted.\n" });
    await expect
      .poll(() => client.list(AppWrappers, { namespace }), SLOWLY)
      .toMatchObject([{ metadata: { name: "b" } }]);
  });

  it("needs the same rights as the queue's examples, which the role therefore runs", async (context) => {
    const { kubectl, client, namespace } = await box.tenant(context);
    const example = (name: string) => ["-f", packagePath("examples", "queue", name)];
    const ofKueue = await kubectl(["create", "--dry-run=server", ...example("kueue-job.yaml")]);
    context.expect(ofKueue, ofKueue.stderr).toMatchObject({ code: 0 });
    const applied = await kubectl(["apply", ...example("appwrapper.yaml")]);
    context.expect(applied, applied.stderr).toMatchObject({ code: 0 });
    await context.expect
      .poll(() => client.get(AppWrappers, { name: "train", namespace }), SLOWLY)
      .toMatchObject({ status: { running: 2 } });
  });
});
