import type { NimModel } from "../model.js";

export type { NimModel };

export interface NimAccountOptions {
  /** `NAME` or `NAMESPACE/NAME`. Default: the Account in your namespace. */
  readonly account?: string | undefined;
  readonly signal?: AbortSignal | undefined;
}

export interface NimDeployOptions extends NimAccountOptions {
  /** A name from `models()`. */
  readonly model: string;
  /** Default: the model's latest tag. */
  readonly tag?: string | undefined;
  /** Default: the model's name, made fit for a Service. */
  readonly name?: string | undefined;
  /** For each replica. Default 1. */
  readonly gpus?: number | undefined;
  /** Default 1. */
  readonly replicas?: number | undefined;
  /** For each replica, as request and limit. Defaults: those of the Account's runtime. */
  readonly cpu?: string | undefined;
  readonly memory?: string | undefined;
  readonly env?: Readonly<Record<string, string>> | undefined;
  readonly nodeSelector?: Readonly<Record<string, string>> | undefined;
  readonly tolerations?:
    | ReadonlyArray<{ key?: string; operator?: string; value?: string; effect?: string }>
    | undefined;
  /** An existing PersistentVolumeClaim for the model cache. Default: a new one. */
  readonly claim?: string | undefined;
  /** A directory within the claim. */
  readonly subPath?: string | undefined;
  /** Of a new claim. Default `50Gi`. */
  readonly storageSize?: string | undefined;
  readonly storageClass?: string | undefined;
  /** Pull from this mirror instead of `nvcr.io`. */
  readonly registry?: string | undefined;
  /** How long the first start, which downloads the model, may take. Default 30 minutes. */
  readonly startupTimeoutMs?: number | undefined;
  /** Have the server check the objects, but store nothing. */
  readonly dryRun?: boolean | undefined;
}

export interface NimDeployment {
  readonly name: string;
  readonly image: string;
  /** What may keep the model from working as expected. */
  readonly warnings: readonly string[];
  /** What was created, or would be. Secret values are hidden. */
  readonly objects: ReadonlyArray<{
    readonly apiVersion: string;
    readonly kind: string;
    readonly metadata: { readonly name: string };
  }>;
}

export interface NimWaitOptions {
  readonly timeoutMs?: number | undefined;
  /** Called each time that KServe gives another reason for the wait. */
  readonly onProgress?: ((reason: string) => void) | undefined;
  readonly signal?: AbortSignal | undefined;
}

export interface NimUndeployOptions {
  /** Leave the claim, so that the next deploy of this name need not download the model. Default true. */
  readonly keepCache?: boolean | undefined;
  readonly signal?: AbortSignal | undefined;
}

/** Serves NVIDIA NIM models with KServe, in your namespace. */
export interface Nim {
  /** The Account's models. Every word of `search` must be in the name or description. */
  models(options?: NimAccountOptions & { readonly search?: string | undefined }): Promise<NimModel[]>;
  /** Creates all that the model needs, or nothing. */
  deploy(options: NimDeployOptions): Promise<NimDeployment>;
  /** Resolves when the model is served. */
  waitUntilReady(name: string, options?: NimWaitOptions): Promise<{ readonly url: string | undefined }>;
  /** Returns what it deleted, as `Kind/name`; nothing if the model was not deployed. */
  undeploy(name: string, options?: NimUndeployOptions): Promise<string[]>;
}

export interface NimCheckOptions {
  readonly key: string;
  /** Ask about this model alone. */
  readonly model?: string | undefined;
  /** Also try the manifest of every model, which shows what the key may pull. */
  readonly validateAll?: boolean | undefined;
  /** Replace NVIDIA's addresses. */
  readonly apiUrl?: string | undefined;
  readonly registryUrl?: string | undefined;
  readonly authUrl?: string | undefined;
  /** Path of a CA bundle to trust in addition. */
  readonly caFile?: string | undefined;
  /** Hears of every request. `status` is undefined if no reply came. */
  readonly onRequest?: ((url: string, status: number | undefined) => void) | undefined;
  readonly signal?: AbortSignal | undefined;
}

export interface NimCheckResult {
  readonly check: "catalog" | "validation" | "models" | "manifests";
  readonly result: "passed" | "failed" | "skipped";
  readonly message: string;
  /** One line for each model that was denied or failed. */
  readonly details: readonly string[];
}
