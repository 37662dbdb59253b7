import { appendFileSync } from "node:fs";
import type { CustomResourceDefinition } from "../api/crd.js";
import { Engine } from "../runtime/engine.js";
import { Health } from "../runtime/health.js";
import { createLogger } from "../runtime/log.js";
import { Metrics } from "../runtime/metrics.js";
import { type ControlPlane, startControlPlane } from "./control-plane/control-plane.js";
import { logFileOf } from "./control-plane/server.js";
import { installCrds } from "./crds.js";
import { crdsOfAllParts, type OperatorChoice, SandboxOperator } from "./operator.js";
import { type FindOptions, findProgram, MissingProgramError } from "./programs/find.js";
import { createStandIns, type StandIns } from "./stand-ins/index.js";
import type { Platform, Replaceable, StandIn } from "./stand-ins/stand-in.js";
import { withTeardown } from "./teardown.js";
import { addUser } from "./users.js";

const DEMO_NAMESPACE = "demo";

export interface SandboxOptions extends OperatorChoice, FindOptions {
  /** An empty, private directory. It is left in place when the sandbox stops. */
  readonly directory: string;
  /** Default `openshift`. */
  readonly platform?: Platform | undefined;
  /** A directory of CRDs to take in place of the sandbox's own. */
  readonly crds?: string | undefined;
  /** Installed too, and in place of any of the sandbox's own that has the same name. */
  readonly extraCrds?: readonly CustomResourceDefinition[] | undefined;
  /** Controllers whose stand-ins do not run. */
  readonly without?: readonly Replaceable[] | undefined;
  /** Run real Ray if it can be had. Default true. */
  readonly ray?: boolean | undefined;
}

/** Whether Ray pods run Ray, and if not, why. */
export type RayAvailability =
  | { readonly available: true; readonly program: string }
  | { readonly available: false; readonly reason: string; readonly hint?: string | undefined };

export interface Sandbox {
  readonly plane: ControlPlane;
  readonly platform: Platform;
  /** Of a user who holds only `slipway-user`, in namespace `demo`. */
  readonly userKubeconfig: string;
  readonly ray: RayAvailability;
  readonly crds: readonly CustomResourceDefinition[];
  readonly standIns: StandIns;
  readonly operator: SandboxOperator;
  stop(): Promise<void>;
}

/** Runs a sandbox whose stand-ins live in this process. It ends when this process does. */
export function startSandbox(options: SandboxOptions): Promise<Sandbox> {
  const { directory, platform = "openshift", without = [], extraCrds = [], signal, onProgress } = options;
  return withTeardown(async (teardown) => {
    const ray = await findRay(options);
    const kustomize = await findKustomize(options);
    const plane = await startControlPlane(options);
    teardown.add(() => plane.stop());

    let engine: Engine | undefined;
    const resync = (): void => engine?.resync();
    const standIns = createStandIns({
      plane,
      platform,
      without,
      teardown,
      resync,
      kustomize,
      ray: ray.available ? ray.program : undefined,
    });
    const all: StandIn[] = Object.values(standIns);

    onProgress?.("Installing CRDs");
    const listed = [...all.flatMap((standIn) => standIn.crds ?? []), ...(await crdsOfAllParts()), ...extraCrds];
    const crds = [...new Map(listed.map((crd) => [crd.metadata.name, crd])).values()];
    await installCrds(plane.admin.with({ signal }), crds, options.crds);

    onProgress?.("Starting kube-controller-manager, kube-scheduler and the stand-ins");
    for (const standIn of all) await standIn.start?.();
    const log = createLogger("info", { write: (line) => appendFileSync(logFileOf(directory, "stand-ins"), line) });
    engine = new Engine({
      log,
      metrics: new Metrics(),
      health: new Health(log),
      client: plane.admin.with({ fieldManager: "sandbox" }),
      controllers: all
        .filter(({ replaceable }) => !replaceable || !without.includes(replaceable))
        .flatMap((standIn) => standIn.controllers?.() ?? []),
      identity: "sandbox",
    });
    teardown.add(() => engine?.stop(0));
    engine.lead();
    await plane.startControllers();
    const userKubeconfig = await addUser(plane, "user", DEMO_NAMESPACE);

    onProgress?.("Starting the operator");
    const operator = new SandboxOperator(
      plane,
      all.map((standIn) => standIn.operatorSettings?.() ?? {}),
    );
    teardown.add(() => operator.killAll());
    await operator.deploy(options, signal);
    return { plane, platform, userKubeconfig, ray, crds, standIns, operator, stop: () => teardown.run() };
  });
}

async function findRay(options: SandboxOptions): Promise<RayAvailability> {
  if (options.ray === false) return { available: false, reason: "it was turned off" };
  try {
    return { available: true, program: await findProgram("ray", options) };
  } catch (error) {
    if (!(error instanceof MissingProgramError)) throw error;
    return { available: false, reason: error.message, hint: error.hint };
  }
}

async function findKustomize(options: SandboxOptions): Promise<string | undefined> {
  try {
    return await findProgram("kustomize", options);
  } catch (error) {
    if (!(error instanceof MissingProgramError)) throw error;
    options.onProgress?.(`KfDefs will not render: ${error.message}`);
    return undefined;
  }
}
