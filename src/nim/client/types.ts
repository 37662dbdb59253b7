import type { NimModel } from "../model.js";

export type { NimModel };

export interface NimAccountOptions {
  /** `NAME` or `NAMESPACE/NAME`. Default: the Account in your namespace. */
  readonly account?: string | undefined;
  readonly signal?: AbortSignal | undefined;
}

export interface NimImageOptions extends NimAccountOptions {
  /** A name from `models()`. */
  readonly model: string;
  /** Default: the model's latest tag. */
  readonly tag?: string | undefined;
  /** Pull from this mirror instead of `nvcr.io`. */
  readonly registry?: string | undefined;
}

export interface NimStorageOptions {
  /** Of the deployment, and so of its cache. Default: the model's name, made fit for a Service. */
  readonly name?: string | undefined;
  /** An existing PersistentVolumeClaim for the model cache. Default: a new one. */
  readonly claim?: string | undefined;
  /** A directory within the claim. */
  readonly subPath?: string | undefined;
  /** Of a new claim. Default `50Gi`. */
  readonly storageSize?: string | undefined;
  readonly storageClass?: string | undefined;
}

/** For a pod that runs the model's image. The timeout and the progress are those of a Job, if one is needed. */
export interface NimJobOptions extends NimWaitOptions {
  readonly env?: Readonly<Record<string, string>> | undefined;
  readonly nodeSelector?: Readonly<Record<string, string>> | undefined;
  readonly tolerations?:
    | ReadonlyArray<{ key?: string; operator?: string; value?: string; effect?: string }>
    | undefined;
}

export interface NimProfilesOptions extends NimImageOptions, NimJobOptions {}

/** One build of a model. */
export interface NimProfile {
  readonly id: string;
  /** For each replica. Undefined if the manifest does not say. */
  readonly gpus: number | undefined;
  /** As in the manifest, such as `gpu`, `precision` and `llm_engine`. */
  readonly tags: Readonly<Record<string, string>>;
}

export interface NimCacheOptions extends NimProfilesOptions, NimStorageOptions {
  /** IDs or their starts, or `all`. A model with one profile needs none. */
  readonly profiles?: readonly string[] | undefined;
}

export interface NimCache {
  /** A deployment of this name uses the cache. */
  readonly name: string;
  readonly claim: string;
  readonly image: string;
  readonly profiles: readonly string[];
  readonly warnings: readonly string[];
}

export interface NimDeployOptions extends NimProfilesOptions, NimStorageOptions {
  /** An ID from `profiles()`, or its start. Default: the only cached one that suits, else the NIM chooses. */
  readonly profile?: string | undefined;
  /** For each replica. Default: what the profile needs, else 1. */
  readonly gpus?: number | undefined;
  /** Default 1. */
  readonly replicas?: number | undefined;
  /** For each replica, as request and limit. Defaults grow with the GPU count. */
  readonly cpu?: string | undefined;
  readonly memory?: string | undefined;
  /** The size of /dev/shm. Default: 8Gi for each GPU. */
  readonly sharedMemory?: string | undefined;
  /** Publish the model outside the cluster, behind the platform's login. Default: only pods can reach it. */
  readonly expose?: boolean | undefined;
  /** With `expose`: publish it with no login. */
  readonly allowUnauthenticated?: boolean | undefined;
  /** One instance type, or `auto`. `deploy` first fills the cache, and then asks for machines if the model does not fit. */
  readonly machineTypes?: readonly string[] | undefined;
  /** How long the first start, which downloads the model, may take. Default 30 minutes. */
  readonly startupTimeoutMs?: number | undefined;
  /** Have the server check the objects, but store nothing. */
  readonly dryRun?: boolean | undefined;
}

export interface NimDeployment {
  readonly name: string;
  readonly image: string;
  /** The ID of the profile, if one was chosen. */
  readonly profile: string | undefined;
  /** What may keep the model from working as expected. */
  readonly warnings: readonly string[];
  /** What was created, or would be. Secret values are hidden. */
  readonly objects: ReadonlyArray<{
    readonly apiVersion: string;
    readonly kind: string;
    readonly metadata: { readonly name: string };
  }>;
}

export interface NimStatus {
  readonly name: string;
  readonly model: string;
  readonly state: "Waiting" | "Ready" | "Failed";
  readonly stage: "machines" | "kserve" | "pods";
  readonly reason: string;
  readonly message: string;
  /** Who can call it: pods of the cluster, those who log in, or anyone who reaches the cluster's ingress. */
  readonly access: "cluster" | "login" | "open";
  readonly replicas: number;
  /** For each replica. */
  readonly gpus: number;
  readonly createdAt: string | undefined;
  /** Once it is ready. */
  readonly url?: string | undefined;
  /** Shell commands that call it, once it is ready. */
  readonly example?: string | undefined;
}

export interface NimWaitOptions {
  /** Default 1 hour. */
  readonly timeoutMs?: number | undefined;
  /** Called each time that there is another reason for the wait. */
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
  /** The builds of a model. It reads them from the image, in a Job. */
  profiles(options: NimProfilesOptions): Promise<NimProfile[]>;
  /** Downloads a model to a claim, in a Job that holds no GPU, and resolves when that is done. */
  cache(options: NimCacheOptions): Promise<NimCache>;
  /** The models that are deployed. */
  list(options?: { readonly signal?: AbortSignal | undefined }): Promise<NimStatus[]>;
  /** Asks the operator to check the Account's key now. Returns the Account, as `NAMESPACE/NAME`. */
  recheck(options?: NimAccountOptions): Promise<string>;
  /** Creates all that the model needs, or nothing. */
  deploy(options: NimDeployOptions): Promise<NimDeployment>;
  /** Resolves when the model is served. */
  waitUntilReady(name: string, options?: NimWaitOptions): Promise<NimStatus>;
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
