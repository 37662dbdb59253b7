import { mkdtemp, rm } from "node:fs/promises";
import { join } from "node:path";
import type { Manifest } from "../../kube/objects.js";
import { openScope } from "../../support/async.js";
import { formatDuration } from "../../support/duration.js";
import { InvalidInputError, TimeoutError } from "../../support/errors.js";
import type { JsonObject } from "../../support/json.js";
import { GATEWAY_NAME } from "../names.js";
import type { MeshSettings } from "../settings.js";
import type { Application, Definition } from "../spec.js";
import { kustomizeBuild } from "./kustomize.js";
import { inApplyOrder, toManifest } from "./objects.js";
import { buildsOn, flatten, withParameters, withVariables } from "./overlays.js";
import { isRepeatedKeyError } from "./repeated-keys.js";
import { localPath, Stage } from "./stage.js";

const MESH_OVERLAY = "service-mesh";
/** An application of this name marks the repository's kustomizations as complete, so they are built as they are. */
const PREBUILT_MARKER = "kubeflow-apps";

export interface RenderPlace {
  /** The root directory of the repository. */
  readonly root: string;
  /** Where to make the copy. */
  readonly scratch: string;
  readonly settings: MeshSettings;
  readonly signal: AbortSignal;
}

/** An application's objects, in the order in which to apply them. */
export async function renderApplication(
  definition: Definition,
  application: Application,
  { root, scratch, settings, signal }: RenderPlace,
): Promise<Manifest[]> {
  const directory = await mkdtemp(join(scratch, "build-"));
  const ms = settings.limits.renderTimeout;
  const error = (): Error => new TimeoutError(`not rendered within the limit of ${formatDuration(ms)}`);
  const scope = openScope(signal, { ms, error });
  try {
    const stage = new Stage(root, directory, scope.signal);
    const isPrebuilt = definition.applications.some(({ name }) => name === PREBUILT_MARKER);
    const base = isPrebuilt ? undefined : await stage.locate(join(application.path, "base"));
    const target = base ? join(directory, "parent") : await stage.add(application.path);
    const filled = { ...application, parameters: withVariables(application.parameters, settings.variables) };
    if (base) await stage.writeKustomization(target, await parentOf(definition, filled, stage, base, target));
    const build = (): Promise<unknown[]> =>
      kustomizeBuild(settings.kustomize, { stage: directory, target }, scope.signal);
    const documents = await build().catch(async (failure: unknown) => {
      if (!isRepeatedKeyError(failure)) throw failure;
      await stage.dropRepeatedKeys();
      return build();
    });
    return inApplyOrder(documents.map(toManifest));
  } finally {
    scope.close();
    await rm(directory, { recursive: true, force: true });
  }
}

async function parentOf(
  { name, namespace, plugin }: Definition,
  { path, overlays, parameters }: Application,
  stage: Stage,
  base: string,
  home: string,
): Promise<JsonObject> {
  const chosen: string[] = [];
  for (const overlay of overlays) {
    const directory = await stage.locate(join(path, "overlays", overlay));
    if (!directory) throw new InvalidInputError(`${path} has no overlay "${overlay}"`);
    chosen.push(directory);
  }
  const meshOverlay = plugin && (await stage.locate(join(path, "overlays", MESH_OVERLAY)));
  if (meshOverlay) {
    if (!chosen.includes(meshOverlay)) chosen.push(meshOverlay);
    await stage.override(join(meshOverlay, "ossm.env"), `USE_ISTIO=true\nISTIO_GATEWAY=${namespace}/${GATEWAY_NAME}\n`);
  }

  const values = new Map([["namespace", namespace], ["appName", name], ...parameters]);
  for (const directory of [base, ...chosen]) {
    const env = await stage.locate(join(directory, "params.env"));
    if (env) await stage.override(env, withParameters(await stage.read(env), values));
  }

  const basePath = localPath(home, await stage.add(base));
  const layers: JsonObject[] = [];
  for (const directory of chosen) {
    const overlay = await stage.kustomization(directory, home);
    layers.push(buildsOn(overlay, basePath) ? overlay : { resources: [localPath(home, await stage.add(directory))] });
  }
  return flatten(basePath, layers, parameters.get("namespace") ?? namespace);
}
