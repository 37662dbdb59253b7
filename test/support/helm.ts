import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { Pods } from "../../src/api/pod.js";
import { Jobs } from "../../src/api/workloads.js";
import { snapshots, waitForList } from "../../src/kube/wait.js";
import { findProgram } from "../../src/sandbox/programs/find.js";
import { packagePath } from "../../src/support/package.js";
import { run, runCli, scratchDirectory } from "./run.js";

export const CHART = packagePath("charts", "slipway");

export function valuesFile(values: object): string {
  const path = join(scratchDirectory(), "values.json");
  writeFileSync(path, JSON.stringify(values));
  return path;
}

/** Runs helm with a home of its own, and returns what it printed. A failure throws its message. */
export async function helm(args: readonly string[], kubeconfig?: string): Promise<string> {
  const home = scratchDirectory();
  const env = { HELM_CACHE_HOME: home, HELM_CONFIG_HOME: home, HELM_DATA_HOME: home, KUBECACHEDIR: home };
  const { code, stdout, stderr } = await run(await findProgram("helm"), args, { kubeconfig, env });
  if (code !== 0) throw new Error(stderr || stdout);
  return stdout;
}

/**
 * Runs helm, and plays the kubelet for the chart's hook Jobs: the built CLI runs with each Job's arguments, under its
 * account. A failure throws what helm and the hooks printed.
 */
export async function helmWithHooks(plane, namespace: string, args: readonly string[]): Promise<void> {
  const done = new AbortController();
  const client = plane.admin.with({ signal: done.signal });
  const seen = new Set((await client.list(Jobs, { namespace })).map(({ metadata }) => metadata.uid));
  let printed = "";
  const runHooks = async () => {
    for await (const jobs of snapshots(client, Jobs, { namespace })) {
      for (const { metadata, spec } of jobs.filter((job) => !seen.has(job.metadata.uid))) {
        seen.add(metadata.uid);
        const { serviceAccountName: name, containers } = spec.template.spec;
        const kubeconfig = await plane.writeKubeconfig(name, { serviceAccount: { name, namespace } });
        const { code, stderr } = await runCli(["--kubeconfig", kubeconfig, ...containers[0].args]);
        printed += stderr;
        const options = { namespace, labelSelector: `controller-uid=${metadata.uid}`, what: "the hook's pod" };
        const pod = await waitForList(client, Pods, ([first]) => first, options);
        const status = { phase: code === 0 ? "Succeeded" : "Failed" };
        await client.patch(Pods, pod, { status }, { subresource: "status" });
      }
    }
  };
  try {
    await Promise.race([helm([...args, "-n", namespace], plane.adminKubeconfig), runHooks()]);
  } catch (error) {
    throw new Error(`${error.message}${printed}`);
  } finally {
    done.abort();
  }
}
