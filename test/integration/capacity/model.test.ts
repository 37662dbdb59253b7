// Random histories against every backend. SLIPWAY_MODEL_SEED replays one, and SLIPWAY_MODEL_STEPS makes them longer.
import fc from "fast-check";
import { afterAll, beforeAll, expect, it } from "vitest";
import { AppWrappers, hasFinished } from "../../../src/api/appwrapper.js";
import { isGone, MachineClaims, payerOf } from "../../../src/api/machine-claim.js";
import { MachineGrants, OWNER_LABEL } from "../../../src/api/machine-grant.js";
import { Pods } from "../../../src/api/pod.js";
import { part } from "../../../src/capacity/part.js";
import { KubeClient } from "../../../src/kube/client.js";
import { resolveKind } from "../../../src/kube/discovery.js";
import { accessObjects } from "../../../src/operator/install/access.js";
import { parseSettings } from "../../../src/operator/settings.js";
import type { Engine } from "../../../src/runtime/engine.js";
import { pause } from "../../../src/support/async.js";
import { startEngine } from "../../support/engine.js";
import { useSandbox } from "../../support/index.js";
import { GPU, job, wrapper, wrapperUser } from "../../support/wrappers.js";
import { BACKENDS } from "./backends.js";

const SEED = Number(process.env.SLIPWAY_MODEL_SEED ?? 1);
const STEPS = Number(process.env.SLIPWAY_MODEL_STEPS ?? 12);
const LIMIT = 4;
const namespace = "slipway-system";

const step = fc.record({
  action: fc.constantFrom("create", "create", "create", "delete", "complete", "stockOut", "lose", "scale"),
  pick: fc.nat(99),
  /** Also the pace: some steps land in the middle of what the last one set off. */
  thenMs: fc.constantFrom(0, 30, 100, 300),
});

const box = useSandbox({ parts: ["queue"] });
let operator: KubeClient;

// Capacity runs in this process, where it can be cut off at any write, under the account and rules that it ships with.
beforeAll(async () => {
  const objects = accessObjects(await parseSettings({ parts: ["capacity"] }));
  for (const object of objects.filter(({ metadata }) => metadata.name === "slipway-capacity")) {
    await box.admin.apply(await resolveKind(box.admin, object), object);
  }
  const kubeconfig = await box.writeKubeconfig("model", { serviceAccount: { name: "slipway", namespace } });
  operator = await KubeClient.connect({ kubeconfig });
});
afterAll(() => operator.close());

/** Capacity, which dies after a random few writes and starts again with nothing in memory. */
function crashingCapacity(settings, seed) {
  const lives = fc.sample(fc.integer({ min: 1, max: 14 }), { seed, numRuns: 1000 });
  let crashes = 0;
  let stopping = false;
  let armed = false;
  let engine: Engine;
  let restart: Promise<void> | undefined;
  const start = () => {
    let writesLeft = lives[crashes % lives.length];
    let dead = false;
    engine = startEngine(operator, part.controllers({ namespace, settings: () => settings }), () => {
      if (armed && !dead && !stopping && writesLeft-- === 0) {
        dead = true;
        crashes++;
        // Writes already sent may land, as they would within a Lease's duration.
        restart = engine.stop(1000).then(start);
      }
      if (dead) throw new Error("crashed");
    });
  };
  start();
  return {
    crashes: () => crashes,
    beginCrashing() {
      armed = true;
    },
    async stop() {
      stopping = true;
      // A restart that is under way would otherwise live on into the next test.
      await restart;
      await engine.stop(0);
    },
  };
}

it.for(BACKENDS.map((backend, index) => ({ ...backend, seed: SEED * 100 + index })))(
  "never passes the limit, takes another's machine or leaves one behind: $name",
  { timeout: 180_000 + STEPS * 1000 },
  async (backend, context) => {
    await backend.connect?.(box);
    const [stock, user] = [await backend.stock(box), await wrapperUser(box, context)];
    const timing = { maxMachines: LIMIT, provisioningTimeout: "10s", retryDelay: "1ms", retries: 1000 };
    const settings = part.settings.parse({
      ...(box.ocm.operatorSettings().capacity as object),
      ...backend.settings,
      ...timing,
    });
    await stock.scale(1);
    await expect.poll(stock.machines).toHaveLength(1);
    const capacity = crashingCapacity(settings, backend.seed);
    context.onTestFinished(async () => {
      await capacity.stop();
      await stock.remove();
      await box.ocm.disconnect();
    });

    // The model: how many machines are the admin's, and which machines nothing may take.
    let admins = 1;
    const first = (await stock.machines())[0].name;
    const lost = new Set<string>();
    const inUse = new Map<string, string>();
    const ending = new Set<string>();
    const check = async () => {
      const claimed = (await box.admin.list(MachineClaims)).flatMap((claim) =>
        claim.spec.machines.filter(
          (machine, index) => payerOf(machine).namespace === user.namespace && !isGone(claim, index),
        ),
      );
      expect(claimed.length).toBeLessThanOrEqual(LIMIT);
      const ordered = await stock.ordered();
      expect(ordered - admins).toBeGreaterThanOrEqual(0);
      expect(ordered - admins).toBeLessThanOrEqual(LIMIT);
      const running = (await box.admin.list(Pods, { namespace: user.namespace })).filter(
        ({ status }) => status.phase === "Running",
      );
      const machines = await stock.machines();
      const names = machines.map(({ name }) => name);
      expect(names).toContain(first);
      for (const [name, owner] of inUse) if (!lost.has(name) && !ending.has(owner)) expect(names).toContain(name);
      for (const { spec } of running) inUse.set(spec.nodeName, spec.nodeSelector[OWNER_LABEL]);
    };

    const live = [];
    let made = 0;
    const take = (pick) => {
      const [one] = live.splice(pick % Math.max(1, live.length), 1);
      if (one) ending.add(one.metadata.uid);
      return one?.metadata.name;
    };
    const create = async (pick) => {
      const name = `w${made++}`;
      const terms = [{ matchExpressions: [{ key: name, operator: "In", values: [name] }] }];
      const pod = {
        affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: terms } } },
      };
      const item = {
        generictemplate: job(name, { pods: 1 + (pick % 2), pod, requests: { [GPU]: 1 } }),
        completionstatus: "Complete",
      };
      live.push(await user.submit(wrapper(name, [item], { types: stock.type })));
      return name;
    };
    const actions = {
      create,
      async delete(pick) {
        const name = take(pick);
        if (name) await user.remove(name);
      },
      async complete(pick) {
        const resourceName = take(pick);
        if (resourceName) box.kubelets.setPods({ namespace: user.namespace, labels: { resourceName } }, "succeeded");
      },
      stockOut: async (pick) => stock.setSoldOut(pick % 3 === 0),
      async lose(pick) {
        const granted = (await stock.machines()).filter(({ owner }) => owner);
        const name = granted[pick % Math.max(1, granted.length)]?.name;
        if (name && lost.add(name)) await stock.lose(name);
      },
      async scale() {
        if (admins < 3) await stock.scale(1).then(() => admins++);
      },
    };

    // A history starts with machines in use, so that there is something to lose.
    const opening = await create(1);
    await expect.poll(() => user.status(opening)).toMatchObject({ canrun: true });
    capacity.beginCrashing();
    for (const { action, pick, thenMs } of fc.sample(step, { seed: backend.seed, numRuns: STEPS })) {
      await actions[action](pick);
      await pause(thenMs);
      await check();
    }

    await stock.setSoldOut(false);
    for (const one of await box.admin.list(AppWrappers, { namespace: user.namespace })) {
      if (!hasFinished(one)) await user.remove(one.metadata.name);
    }
    const leftBehind = async () => ({
      grants: (await box.admin.list(MachineGrants))
        .filter(({ spec }) => spec.owner.namespace === user.namespace)
        .map(({ status }) => status),
      finalizers: (await box.admin.list(AppWrappers, { namespace: user.namespace })).flatMap(
        ({ metadata }) => metadata.finalizers ?? [],
      ),
      ordered: await stock.ordered(),
      owners: (await stock.machines()).map(({ owner }) => owner),
    });
    // A failed Machine of the admin's holds up every release from a reused set, until they remove it. One that was
    // ordered during the stock-out can still fail after it.
    const removeAdminsFailed = async () => {
      for (const { name, owner } of await stock.failed()) if (!owner) await stock.lose(name);
    };
    await expect
      .poll(() => removeAdminsFailed().then(leftBehind), { timeout: 120_000 })
      .toEqual({ grants: [], finalizers: [], ordered: admins, owners: Array(admins).fill(undefined) });
    expect((await stock.machines()).map(({ name }) => name)).toContain(first);
    expect(capacity.crashes()).toBeGreaterThan(0);
  },
);
