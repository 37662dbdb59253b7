// The real CodeFlare SDK from PyPI, against real Ray, as a user who holds only the shipped role.
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { Nodes, ServiceAccounts } from "../../src/api/core.js";
import { KueueV1beta1, KueueV1beta2 } from "../../src/api/kueue.js";
import { OWNER_LABEL } from "../../src/api/machine-grant.js";
import { RoleBindings } from "../../src/api/rbac.js";
import { KubeClient } from "../../src/kube/client.js";
import { USER_ROLE } from "../../src/operator/install/rbac.js";
import { DashboardHttp } from "../../src/ray/jobs/http.js";
import { looseCrd } from "../../src/sandbox/crds.js";
import { packagePath } from "../../src/support/package.js";
import { run, scratchDirectory, useSandbox } from "../support/index.js";
import { proxyTo, pythonWithSdk } from "./support.js";

const box = useSandbox({
  parts: ["ray", "capacity"],
  settings: { ray: { manageAll: true } },
  ray: true,
  dedicated: true,
});

/** The SDK shows the dashboard its Kubernetes token, so its user must log in with one, as a workbench does. */
async function workbench() {
  const { namespace } = await box.tenant();
  const account = { name: "workbench", namespace };
  await box.admin.create(ServiceAccounts, { metadata: account });
  await box.admin.create(RoleBindings, {
    metadata: account,
    roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "ClusterRole", name: USER_ROLE },
    subjects: [{ kind: "ServiceAccount", ...account }],
  });
  const kubeconfig = await box.writeKubeconfig(`${namespace}-workbench`, { serviceAccount: account }, { namespace });
  const { headers } = await (await KubeClient.connect({ kubeconfig })).transport.locate({ path: "" });
  return {
    namespace,
    kubeconfig,
    token: String(headers.Authorization ?? headers.authorization).replace("Bearer ", ""),
  };
}

/** What an admin does so that a namespace's clusters get machines. */
async function queueWithMachines(namespace: string) {
  await box.installCrds([looseCrd(KueueV1beta1.LocalQueues)]);
  await box.admin.create(KueueV1beta2.ResourceFlavors, { metadata: { name: "any" }, spec: {} });
  const spec = { controllerName: "slipway.dev/capacity" };
  await box.admin.create(KueueV1beta2.AdmissionChecks, { metadata: { name: "machines" }, spec });
  const metadata = { name: "team", namespace, annotations: { "kueue.x-k8s.io/default-queue": "true" } };
  await box.admin.create(KueueV1beta1.LocalQueues, { metadata, spec: { clusterQueue: "team" } });
  box.kueue.setQueue("team", { checks: ["machines"], flavor: "any" });
}

it("runs an unchanged notebook on bought machines, behind a dashboard that is closed to other tenants", async () => {
  const [python, user, stranger] = await Promise.all([pythonWithSdk(), workbench(), workbench()]);
  await queueWithMachines(user.namespace);
  const [HOME, cwd] = [scratchDirectory(), scratchDirectory()];
  await writeFile(join(cwd, "hello.py"), 'print("hello from Ray")\n');
  await writeFile(join(HOME, "ingress-ca.crt"), box.router.address.ca);
  const proxy = await proxyTo(box.router.address.port, box.port);
  const env = {
    HOME,
    CODEFLARE_TLS_DIR: HOME,
    PYTHONUNBUFFERED: "1",
    REQUESTS_CA_BUNDLE: join(HOME, "ingress-ca.crt"),
    RAY_USAGE_STATS_ENABLED: "0",
    ...{ https_proxy: proxy, HTTPS_PROXY: proxy, no_proxy: "127.0.0.1", NO_PROXY: "127.0.0.1" },
  };
  const notebook = run(python, [packagePath("test", "python", "notebook.py"), user.namespace], {
    kubeconfig: user.kubeconfig,
    env,
    cwd,
    keepInputOpen: true,
  });
  onTestFinished(() => void notebook.child.kill());
  const isWaiting = () => notebook.output.stdout.includes("Press Enter") || notebook.child.exitCode !== null;
  const everything = () => notebook.output.stdout + notebook.output.stderr;
  await expect
    .poll(isWaiting, { timeout: 480_000, interval: 250 })
    .toBe(true)
    .catch(() => expect.fail(everything()));
  expect(notebook.output.stdout, everything()).toMatch(
    /Client TLS configuration ready.*status: READY.*job: SUCCEEDED hello from Ray.*rayjob: COMPLETE/s,
  );
  const bought = () => box.admin.list(Nodes, { labelSelector: OWNER_LABEL });
  expect((await bought()).map(({ status }) => status?.allocatable?.["nvidia.com/gpu"])).toContain("1");

  const url = `${/dashboard: (\S+)/.exec(notebook.output.stdout)?.[1]}:${box.router.address.port}`;
  const statusFor = async (token?: string) => {
    const http = await DashboardHttp.open({
      url,
      connectTo: "127.0.0.1",
      ca: box.router.address.ca,
      token: async () => token,
    });
    return (await http.exchange({ method: "GET", path: "/api/jobs/" }).finally(() => http.close())).status;
  };
  expect([await statusFor(user.token), await statusFor(stranger.token), await statusFor()]).toEqual([200, 403, 403]);

  notebook.child.stdin?.end("\n");
  expect(await notebook).toMatchObject({ code: 0, stdout: expect.stringContaining("successfully been deleted") });
  await expect.poll(bought, { timeout: 120_000 }).toEqual([]);
});
