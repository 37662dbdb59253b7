import { get } from "node:http";
import { beforeAll, describe, expect, it } from "vitest";
import { AppWrappers } from "../../src/api/appwrapper.js";
import { MachineUsages } from "../../src/api/machine-usage.js";
import { CAUSE_CONDITION } from "../../src/api/reasons.js";
import { dayOf } from "../../src/capacity/usage/rows.js";
import { createSamples } from "../../src/cli/demo/samples.js";
import { connect } from "../../src/index.js";
import { timestamp } from "../../src/kube/time.js";
import { SANDBOX_NGC_KEY } from "../../src/sandbox/stand-ins/ngc-server.js";
import { mapConcurrently } from "../../src/support/async.js";
import { runCli, useSandbox } from "../support/index.js";
import { job, wrapper } from "../support/wrappers.js";
import { useConsole } from "./support.js";

const box = useSandbox({ dedicated: true });
const open = useConsole();

/** With SCREENSHOTS set to a directory, the views are saved there. */
async function photograph(page, name) {
  if (process.env.SCREENSHOTS) await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}.png` });
}

/** Two weeks of a namespace that has since been deleted: 18 hours a day, at 2 an hour. */
function recordPastWeeks() {
  const rows = Array.from({ length: 14 }, (_, day) => {
    const { from } = dayOf(Date.now() - (day + 1) * 86_400_000);
    const seconds = { booting: 3600, used: 15 * 3600, idle: 2 * 3600 };
    const facts = { type: "g5.xlarge", market: "on-demand", gpus: 1, pricePerHour: 2, seconds };
    return { ...facts, from: timestamp(from), to: timestamp(from + 18 * 3_600_000) };
  });
  return box.admin.create(MachineUsages, {
    metadata: { name: "vision.1" },
    spec: { namespace: "vision", page: 1, rows },
  });
}

it("fills every view live, keeps the cost of ended work, and is sent no secret", { timeout: 240_000 }, async () => {
  const { page, url, shows, go } = await open(box, "-A");
  await shows("No workloads yet");
  let sent = "";
  const feed = get(url.replace("/?", "/events?"), (reply) =>
    reply.on("error", () => {}).on("data", (text) => (sent += text)),
  );
  const user = await connect({ kubeconfig: box.sandbox.userKubeconfig });
  await createSamples({ user, admin: box.admin, log: { step() {}, detail() {} } }).finally(() => user.close());

  await go("Ray clusters");
  const dashboard = page.getByRole("link", { name: "Open dashboard" });
  expect(await dashboard.getAttribute("href")).toMatch(/^https:\/\/ray-dashboard-notebook-demo\./);
  await page.getByRole("button", { name: "notebook", exact: true }).click();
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
  const listed = JSON.parse((await box.cli(["queue", "list", "-A", "-o", "json"])).stdout).filter(
    ({ position }) => position,
  );
  await shows(new RegExp(listed.map(({ position, name }) => `${position}\\s+${name}`).join("[\\s\\S]*")), "tbody");
  await photograph(page, "queue");
  await go("Workloads");
  await page.getByRole("button", { name: "sweep", exact: true }).click();
  await shows("To do: Wait for other workloads to end", ".timeline");
  await photograph(page, "console");
  await page.getByRole("button", { name: "fine-tune", exact: true }).click();
  await shows(/queue[\s\S]*machines[\s\S]*nodes[\s\S]*numa[\s\S]*pods[\s\S]*Holds 1 × p4d.24xlarge/, ".timeline");
  await page.emulateMedia({ colorScheme: "dark" });
  await photograph(page, "dark");

  await go("Fleet");
  await shows(/g4dn.xlarge[\s\S]*appwrapper\/embed-corpus[\s\S]*Busy[\s\S]*0.53\s+on-demand[\s\S]*On offer/);
  await photograph(page, "fleet");
  await box.admin.delete(AppWrappers, { name: "embed-corpus", namespace: "demo" });
  await shows(/^(?![\s\S]*embed-corpus)/);

  await recordPastWeeks();
  await box.changeSettings({ capacity: { namespaces: { demo: { budget: { cost: 500 } } } } });
  // A console that was not there when the work ran knows its cost all the same.
  const later = await open(box, "-A");
  await later.go("Cost");
  await later.shows(/vision\s+504.00[\s\S]*420.00[\s\S]*28.00[\s\S]*56.00[\s\S]*demo[\s\S]* of 500/, "table");
  await photograph(later.page, "cost");
  await later.page.getByLabel("namespace", { exact: true }).selectOption("vision");
  await later.page.getByLabel("period").selectOption("7 days");
  const csv = await (
    await fetch(await later.page.getByRole("link", { name: "Export CSV" }).evaluate(({ href }) => href))
  ).text();
  expect(
    csv
      .trim()
      .split("\n")
      .map((line) => line.split(",").slice(1, 5).join()),
  ).toEqual(["namespace,machineHours,gpuHours,cost", ...Array(6).fill("vision,18,18,36")]);

  const tenant = await open({ cli: (args) => runCli(args, { kubeconfig: box.sandbox.userKubeconfig }) });
  await tenant.page.setViewportSize({ width: 390, height: 800 });
  for (const [view, text] of [
    ["Cost", /^(?![\s\S]*vision)[\s\S]*demo[\s\S]* of 500/],
    ["Fleet", /p4d.24xlarge[\s\S]*appwrapper\/fine-tune/],
    ["Queue", /sweep/],
  ]) {
    await tenant.go(view);
    await tenant.shows(text);
    await photograph(tenant.page, `phone-${view}`);
    expect(await tenant.page.evaluate(() => document.documentElement.scrollWidth)).toBe(390);
    expect(await tenant.page.locator(".notice").count()).toBe(0);
  }
  expect(await tenant.page.getByRole("link", { name: "NUMA zones" }).count()).toBe(0);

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
  await page.goto(`${url}#numa`);
  await shows(/You may not list NodeResourceTopologies[\s\S]*slipway doctor/);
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
    await page.getByRole("button", { name: "markup", exact: true }).click();
    await shows(message, ".timeline");
    expect([await page.locator("img, #bold").count(), await page.title()]).toEqual([0, "Slipway"]);

    await submit("odd", { apiVersion: "ray.io/v1", kind: "RayCluster", metadata: { name: "a; b" }, spec: 7 });
    await page.getByRole("button", { name: "a; b", exact: true }).click();
    await shows("slipway ray down 'a; b'", ".timeline");
  });

  async function withWrappers(reasons, ...flags) {
    const { namespace } = await box.tenant();
    const submit = async ([name, reason]) => {
      const stored = await box.admin.create(AppWrappers, {
        ...wrapper(name, [job(name)]),
        metadata: { name, namespace },
      });
      const status = { state: "Pending", conditions: [{ type: CAUSE_CONDITION, status: "True", reason }] };
      await box.admin.patch(AppWrappers, stored, { status }, { subresource: "status" });
    };
    await mapConcurrently(Object.entries(reasons), 8, submit);
    const opened = await open(box, "-n", namespace, ...flags);
    const pick = (name) => opened.page.getByRole("button", { name, exact: true }).click();
    return { ...opened, namespace, submit, pick, remove: (name) => box.admin.delete(AppWrappers, { name, namespace }) };
  }
  const THREE = { a: "QuotaExceeded", b: "NoMatchingNode", c: "WaitingForMachines" };

  it("keeps the panel on the workload that was chosen, or closes it", async () => {
    const { page, shows, pick, remove, submit } = await withWrappers(THREE);
    await pick("b");
    await page.keyboard.press("Tab");
    await remove("a");
    await shows("2 of 2");
    await page.getByRole("searchbox").fill("WaitingForMachines");
    await shows("1 of 2");
    await shows(/^b$/, ".timeline h2");
    await remove("b");
    await shows("1 of 1");
    expect(await page.locator(".timeline").count()).toBe(0);
    await submit(["d", "QuotaExceeded"]);
    await shows("1 of 2");
    expect(await page.locator(".timeline").count()).toBe(0);
  });

  it("has the view, filter, order, selection and theme in its URL", async () => {
    const { page, shows, pick, go } = await withWrappers(THREE);
    const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
    const light = await background();
    await page.getByRole("button", { name: "Light or dark" }).click();
    await go("Queue");
    await page.getByLabel("state").selectOption("Waiting");
    await page.getByRole("searchbox").fill("appwrapper");
    for (const name of ["Name", "Name ↑", "a"]) await pick(name);
    const isAsChosen = async () => {
      await shows(/^b\na$/, ".pick");
      await shows(/^Queue\na$/, "h1, .timeline h2");
      expect([await page.getByRole("searchbox").inputValue(), (await background()) === light]).toEqual([
        "appwrapper",
        false,
      ]);
    };
    await isAsChosen();
    await page.reload();
    await isAsChosen();
    await go("Ray clusters");
    await page.goBack();
    await isAsChosen();
  });

  it("opens the panel in sight in a narrow window, with commands that reach the same place", async () => {
    const many = Object.fromEntries(Array.from({ length: 50 }, (_, at) => [`w${at}`, "Requeued"]));
    const { page, shows, pick, namespace } = await withWrappers(many, "--kubeconfig", box.adminKubeconfig);
    await page.setViewportSize({ width: 1100, height: 700 });
    await pick("w25");
    const { y, height } = await page.locator(".timeline").boundingBox();
    expect([y > 0, y + height <= 700]).toEqual([true, true]);
    await shows(`kubectl get events -n ${namespace} --kubeconfig ${box.adminKubeconfig}`, ".cause code");
    await photograph(page, "narrow");
    await page.keyboard.press("Escape");
    await expect.poll(() => page.locator(".timeline").count()).toBe(0);
  });

  it("shows a healthy step as progress, with nothing to do", async () => {
    const { shows, pick } = await withWrappers(THREE);
    await pick("c");
    await shows(/^(?![\s\S]*To do)[\s\S]*Starting/, ".timeline");
    await pick("a");
    await shows(/Waiting[\s\S]*To do/, ".timeline");
  });

  it("pages and filters 5,000 workloads by keyboard, and says when a connection drops", {
    timeout: 240_000,
  }, async () => {
    const { namespace } = await box.tenant();
    const submit = (index) => {
      const name = `job-${index}`;
      return box.admin.create(AppWrappers, {
        ...wrapper(name, [job(name)], { priority: index }),
        metadata: { name, namespace },
      });
    };
    await mapConcurrently([...Array(5000).keys()], 16, submit);
    const { page, run, shows } = await open(box, "-n", namespace);
    await shows("1–50 of 5,000");
    await page.keyboard.press("2");
    await shows("Queue", "h1");
    await page.keyboard.press("j");
    await shows("job-4999", ".timeline h2");
    expect(await page.locator("tbody tr").count()).toBe(50);
    await page.keyboard.press("j");
    await shows("job-4998", ".timeline h2");
    await page.keyboard.press("/");
    await page.keyboard.type("job-1234");
    await shows("1 of 5,000");
    await page.keyboard.press("ArrowDown");
    await shows("job-1234", ".timeline h2");

    await box.stopApiServer();
    await shows(/last known state: cannot reach the API server/, "[role=alert]");
    await box.restartApiServer();
    await submit(5000);
    await shows("1 of 5,001");
    await expect.poll(() => page.getByRole("alert").count(), { timeout: 60_000 }).toBe(0);

    run.child.kill();
    expect(await run).toMatchObject({ code: 0 });
    await shows(/connection to slipway console has dropped/, "[role=alert]");
  });
});
