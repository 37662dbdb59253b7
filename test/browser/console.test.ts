import { get } from "node:http";
import { beforeAll, describe, expect, it } from "vitest";
import { AppWrappers } from "../../src/api/appwrapper.js";
import { CAUSE_CONDITION } from "../../src/api/reasons.js";
import { leaveExhibits } from "../../src/cli/demo/exhibits.js";
import { connect } from "../../src/index.js";
import { SANDBOX_NGC_KEY } from "../../src/sandbox/stand-ins/ngc-server.js";
import { mapConcurrently } from "../../src/support/async.js";
import { useSandbox } from "../support/index.js";
import { job, wrapper } from "../support/wrappers.js";
import { useConsole } from "./support.js";

const box = useSandbox({ dedicated: true });
const open = useConsole();

/** With SCREENSHOTS set to a directory, the views are saved there. */
async function photograph(page, name) {
  if (process.env.SCREENSHOTS) await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}.png` });
}

it("fills every view live, keeps returned machines, and is sent no secret", async () => {
  const { page, url, shows, go } = await open(box, "-A");
  await shows("No workloads yet");
  let sent = "";
  const feed = get(url.replace("/?", "/events?"), (reply) =>
    reply.on("error", () => {}).on("data", (text) => (sent += text)),
  );
  const user = await connect({ kubeconfig: box.sandbox.userKubeconfig });
  await leaveExhibits({ user, admin: box.admin, say: { step() {}, detail() {} } }).finally(() => user.close());

  await go("Ray clusters");
  const dashboard = page.getByRole("link", { name: "Open dashboard" });
  expect(await dashboard.getAttribute("href")).toMatch(/^https:\/\/ray-dashboard-notebook-demo\./);
  await shows("slipway ray down notebook -n demo");
  await go("NUMA zones");
  await shows(/node-0[\s\S]*0 of 4 free[\s\S]*node-1[\s\S]*3 of 4 free/);
  await photograph(page, "numa");
  await go("NIM");
  await shows(/slipway nim deploy llama-3.1-8b-instruct -n demo[\s\S]*Ready/);
  await photograph(page, "nim");
  await go("Mesh");
  await shows(/portal[\s\S]*Ready[\s\S]*control-plane-install-managed/);
  await photograph(page, "mesh");
  await go("Queue");
  await shows(/^(?=[\s\S]*NoMatchingNode)(?=[\s\S]*InsufficientResources)(?![\s\S]*fine-tune)/);
  await go("Workloads");
  await page.getByRole("button", { name: "sweep", exact: true }).click();
  await shows("To do: Wait for other workloads to end", ".timeline");
  await photograph(page, "console");
  await page.getByRole("button", { name: "fine-tune", exact: true }).click();
  await shows(/queue[\s\S]*machines[\s\S]*nodes[\s\S]*numa[\s\S]*pods[\s\S]*Holds 1 × p4d.24xlarge/, ".timeline");
  await page.emulateMedia({ colorScheme: "dark" });
  await photograph(page, "dark");

  await go("Machines");
  await box.admin.delete(AppWrappers, { name: "embed-corpus", namespace: "demo" });
  await shows(/embed-corpus\s+demo · returned\s+2 × g4dn.xlarge/);
  await photograph(page, "machines");

  feed.destroy();
  const token = await box.kubectl(["get", "secret", "notebook", "-n", "demo", "-o", "jsonpath={.data.auth_token}"]);
  expect([sent.includes("llama"), token.stdout.length > 8]).toEqual([true, true]);
  for (const secret of [SANDBOX_NGC_KEY, btoa(SANDBOX_NGC_KEY), token.stdout, atob(token.stdout), "PRIVATE KEY"]) {
    expect(sent).not.toContain(secret);
  }
});

it("answers only its own page, with its token, and takes no writes", async () => {
  const { url, page, shows } = await open(await box.tenant());
  const statusOf = (address, options = {}) =>
    new Promise((resolve) => get(address, options, (reply) => resolve(reply.destroy().statusCode)));
  const { origin, search } = new URL(url);
  for (const path of ["/", "/events", "/main.js"]) {
    const address = origin + path + search;
    const statuses = await Promise.all([
      statusOf(address, { headers: { origin } }),
      statusOf(origin + path),
      statusOf(`${address}x`),
      statusOf(address, { headers: { host: "rebound.example" } }),
      statusOf(address, { headers: { origin: "http://localhost:1" } }),
      statusOf(address, { method: "POST" }),
    ]);
    expect(statuses).toEqual([200, 401, 401, 403, 403, 405]);
  }

  await shows("No workloads yet");
  await page.keyboard.press("5");
  await shows(/You may not list NodeResourceTopologies[\s\S]*slipway doctor/);
  await photograph(page, "forbidden");
  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const light = await background();
  await page.getByRole("button", { name: "Light or dark" }).click();
  expect(await background()).not.toBe(light);
});

describe("with no operator", () => {
  beforeAll(() => box.deploy({ parts: [] }));

  it("shows markup as text, and outlasts a wrapper that holds nonsense", async () => {
    const user = await box.tenant();
    const { page, shows } = await open(box, "-n", user.namespace);
    const submit = (name, item) =>
      box.admin.create(AppWrappers, { ...wrapper(name, [item]), metadata: { name, namespace: user.namespace } });
    const message = `<img src=x onerror="document.title='taken'"><b id="bold">bold</b>`;
    const status = {
      state: "Pending",
      message,
      conditions: [{ type: CAUSE_CONDITION, status: "True", reason: "<i>" }],
    };
    await box.admin.patch(AppWrappers, await submit("markup", job("a")), { status }, { subresource: "status" });
    await shows(message, ".timeline");
    expect([await page.locator("img, #bold").count(), await page.title()]).toEqual([0, "Slipway"]);

    await submit("odd", { apiVersion: "ray.io/v1", kind: "RayCluster", metadata: { name: "a; b" }, spec: 7 });
    await page.getByRole("button", { name: "a; b", exact: true }).click();
    await shows("slipway ray down 'a; b'", ".timeline");
  });

  it("pages and filters 2,000 workloads by keyboard, and says when a connection drops", async () => {
    const { namespace } = await box.tenant();
    const submit = (index) => {
      const name = `job-${index}`;
      return box.admin.create(AppWrappers, {
        ...wrapper(name, [job(name)], { priority: index }),
        metadata: { name, namespace },
      });
    };
    await mapConcurrently([...Array(2000).keys()], 16, submit);
    const { page, run, shows } = await open(box, "-n", namespace);
    await shows("1–50 of 2,000");
    await page.keyboard.press("2");
    await shows("job-1999", ".timeline h2");
    expect(await page.locator("tbody tr").count()).toBe(50);
    await page.keyboard.press("j");
    await shows("job-1998", ".timeline h2");
    await page.keyboard.press("/");
    await page.keyboard.type("job-1234");
    await shows("1 of 2,000");
    await page.keyboard.press("ArrowDown");
    await shows("job-1234", ".timeline h2");

    await box.stopApiServer();
    await shows(/last known state: cannot reach the API server/, "[role=alert]");
    await box.restartApiServer();
    await submit(2000);
    await shows("1 of 2,001");
    await expect.poll(() => page.getByRole("alert").count(), { timeout: 60_000 }).toBe(0);

    run.child.kill();
    expect(await run).toMatchObject({ code: 0 });
    await shows(/connection to slipway console has dropped/, "[role=alert]");
  });
});
