import { instanceOf, KFDEF_FINALIZER, type KfDef, KfDefs, kfDefState, MESH_PLUGIN_KIND } from "../../api/kfdef.js";
import { isDeleting, keyOf, refOf, type Stored } from "../../kube/objects.js";
import {
  type Controller,
  defineController,
  type ObjectContext,
  type PartEnvironment,
  type Result,
  requeueAt,
  type Signatures,
  watch,
} from "../../runtime/index.js";
import { whenAborted } from "../../support/async.js";
import { messageOf } from "../../support/errors.js";
import { installApplications } from "../apply/applications.js";
import { Applier } from "../apply/applier.js";
import { Cluster, describe } from "../apply/cluster.js";
import { Inventory } from "../apply/inventory.js";
import type { Owner } from "../apply/ownership.js";
import { requirePodsReady } from "../apply/readiness.js";
import { meshOf } from "../features/mesh.js";
import { discoverPlatform } from "../features/platform.js";
import { installFeatures, removeFeatures } from "../features/run.js";
import { during, Failure, Waiting } from "../outcomes.js";
import type { MeshSettings } from "../settings.js";
import { parseDefinition } from "../spec.js";
import { type Renderer, revisionOf } from "./renderer.js";
import { ControllerState } from "./state.js";
import { available, conditionsFor, type Verdict, verdictOnWait } from "./status.js";
import { requireReviewed } from "./trust.js";

interface Pass {
  readonly kfdef: Stored<KfDef>;
  readonly owner: Owner;
  readonly context: ObjectContext<KfDef>;
  readonly settings: MeshSettings;
  readonly applier: Applier;
  readonly renderer: Renderer;
}

export function kfDefController(
  { settings }: PartEnvironment<MeshSettings>,
  signatures: Signatures<KfDef>,
): Controller {
  let state: ControllerState;
  const inPass =
    (work: (pass: Pass) => Promise<Result>) =>
    (kfdef: Stored<KfDef>, context: ObjectContext<KfDef>): Promise<Result> =>
      runPass(work, state, { kfdef, context, settings: settings() });

  return defineController(KfDefs, {
    name: "kfdef",
    timeoutMs: 10 * 60_000,
    backoff: { firstMs: 250, maxMs: 5 * 60_000 },
    async background(context): Promise<void> {
      const own = new ControllerState(context);
      state = own;
      await whenAborted(context.signal);
      await own.close();
    },
    watches: [watch(signatures.view, (_key, cache) => cache.list(KfDefs))],
    reconcile: inPass(async (pass): Promise<Result> => {
      if (!signatures.isReady(pass.context.cache)) return undefined;
      await requireReviewed(pass.kfdef, signatures, pass.context);
      return install(pass);
    }),
    finalizer: { name: KFDEF_FINALIZER, cleanup: inPass(uninstall) },
    async gone(key, { client }): Promise<void> {
      await state.forget(key);
      // If someone removed the KfDef's finalizer by hand, the inventory's finalizer must not block the namespace's
      // deletion.
      await (await Inventory.of(new Cluster(client, ""), refOf(key))).discard();
    },
    async onError(kfdef, error, context): Promise<void> {
      const reason = error instanceof Failure ? error.reason : "ApplyFailed";
      const message = messageOf(error);
      const isNews = kfDefState(kfdef).message !== message;
      if (isNews) context.events.warning(kfdef, isDeleting(kfdef) ? "KfDefDeletionFailed" : reason, message);
      await report(kfdef, { phase: "Degraded", reason, message }, context);
    },
  });
}

async function install({ kfdef, owner, context, settings, applier, renderer }: Pass): Promise<Result> {
  const { cluster } = applier;
  const definition = parseDefinition(kfdef);
  const { plugin, ignoredPlugins } = definition;
  const inventory = await Inventory.of(cluster, kfdef.metadata);
  const revision = revisionOf(definition);
  const { applications, repos, checksums } = renderer.result(definition, settings, inventory.checksums(revision));
  await inventory.recordChecksums(revision, checksums);

  let renewals: number[] = [];
  if (plugin) {
    const platform = await during(MESH_PLUGIN_KIND, "ApplyFailed", () =>
      discoverPlatform(cluster, plugin, definition.namespace, settings),
    );
    renewals = await installFeatures(applier, meshOf(definition, plugin, platform, cluster), owner);
  }
  await installApplications(applier, applications, inventory, owner);
  // Applications have now dropped their mesh overlays, and protect themselves again.
  if (!plugin) await removeFeatures(applier, owner);
  for (const { name, objects } of applications) {
    await during(`application ${name}`, "ApplyFailed", () => requirePodsReady(cluster, objects));
  }

  const verdict = available(kfdef);
  await context.setStatus({ conditions: conditionsFor(kfdef, verdict, context.now()), reposCache: [...repos] });
  if (kfDefState(kfdef).message !== verdict.message) {
    context.events.normal(kfdef, "KfDefCreationSuccessful", verdict.message);
    for (const kind of ignoredPlugins) context.events.warning(kfdef, "UnknownPlugin", `plugin "${kind}" is ignored`);
  }
  return requeueAt(...renewals);
}

/** An uninstall reads only the inventory and the trackers, so neither a wrong spec nor a lost repository stops it. */
async function uninstall({ kfdef, owner, context, applier, renderer }: Pass): Promise<Result> {
  await renderer.close();
  const inventory = await Inventory.of(applier.cluster, kfdef.metadata);
  await applier.removeAll(inventory.objects, owner);
  await removeFeatures(applier, owner);
  await inventory.discard();
  context.events.normal(kfdef, "KfDefDeletionSuccessful", "its objects are deleted");
}

/** Sets up one pass and runs `work` in it. A `Waiting` that it throws becomes a status and a requeue. */
async function runPass(
  work: (pass: Pass) => Promise<Result>,
  state: ControllerState,
  { kfdef, context, settings }: Pick<Pass, "kfdef" | "context" | "settings">,
): Promise<Result> {
  const own = state.of(keyOf(kfdef));
  const observer = state.watches.observerFor(keyOf(kfdef));
  const owner = { instance: instanceOf(kfdef), namespace: kfdef.metadata.namespace ?? "" };
  const applier = new Applier(new Cluster(context.client, owner.namespace, observer), own.settled);
  try {
    const result = await work({ kfdef, owner, context, settings, applier, renderer: own.renderer });
    observer.complete();
    own.settled = applier.settled;
    return result;
  } catch (error) {
    for (const [key, identity] of applier.settled) own.settled.set(key, identity);
    if (!(error instanceof Waiting)) throw error;
    const now = context.now();
    const { verdict, until } = verdictOnWait(kfdef, error, { readyTimeout: settings.readyTimeout, now });
    if (verdict) await report(kfdef, verdict, context);
    return requeueAt(until, now + (error.retryMs ?? settings.readyTimeout));
  } finally {
    for (const id of applier.kept) {
      context.events.normal(
        kfdef,
        "ObjectKept",
        `${describe(id)} stays: it holds data, or what the KfDef did not make`,
      );
    }
  }
}

function report(kfdef: KfDef, verdict: Verdict, { setStatus, now }: ObjectContext<KfDef>): Promise<void> {
  return setStatus({ ...kfdef.status, conditions: conditionsFor(kfdef, verdict, now()) });
}
