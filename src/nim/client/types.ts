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
  /** The name of the deployment and of its cache. Default: the model's name, changed to be valid for a Service. */
  readonly name?: string | undefined;
  /** An existing PersistentVolumeClaim for the model cache. Default: a new one. */
  readonly claim?: string | undefined;
  /** A directory within the claim. */
  readonly subPath?: string | undefined;
  /** The size of a new claim. Default: `50Gi`. */
  readonly storageSize?: string | undefined;
  /** The StorageClass of a new claim. Default: the cluster's default. */
  readonly storageClass?: string | undefined;
}

/**
 * Options for a pod that runs the model's image. `timeoutMs` and `onProgress` apply to the Job, if the call needs one.
 */
export interface NimJobOptions extends NimWaitOptions {
  /** Environment variables for the model's container. */
  readonly env?: Readonly<Record<string, string>> | undefined;
  readonly nodeSelector?: Readonly<Record<string, string>> | undefined;
  readonly tolerations?:
    | ReadonlyArray<{ key?: string; operator?: string; value?: string; effect?: string }>
    | undefined;
}

export interface NimProfilesOptions extends NimImageOptions, NimJobOptions {}

/** One build of a model, made for certain GPUs, a precision and an engine. */
export interface NimProfile {
  /** The ID to pass as `profile` to `deploy`, or in `profiles` to `cache`. */
  readonly id: string;
  /** How many GPUs each replica needs. Undefined if the image's manifest does not say. */
  readonly gpus: number | undefined;
  /** Its tags in the image's manifest, such as `gpu`, `precision` and `llm_engine`. */
  readonly tags: Readonly<Record<string, string>>;
}

/** Which model `nim.cache` downloads, and where it stores it. */
export interface NimCacheOptions extends NimProfilesOptions, NimStorageOptions {
  /**
   * The profiles to download: their IDs, prefixes of their IDs, or `all`. Leave it out for a model with one profile.
   */
  readonly profiles?: readonly string[] | undefined;
}

/** A model that `nim.cache` has downloaded. */
export interface NimCache {
  /** The name of the cache. A deployment of the same name uses it. */
  readonly name: string;
  /** The PersistentVolumeClaim that holds the files. */
  readonly claim: string;
  readonly image: string;
  /** The profiles that were downloaded. */
  readonly profiles: readonly string[];
  readonly warnings: readonly string[];
}

/** Which model `nim.deploy` serves, with which resources, and who can call it. */
export interface NimDeployOptions extends NimProfilesOptions, NimStorageOptions {
  /**
   * An ID from `profiles()`, or a prefix of one. Default: the only cached profile that suits, or else the NIM chooses.
   */
  readonly profile?: string | undefined;
  /** GPUs for each replica. Default: what the profile needs, or else 1. */
  readonly gpus?: number | undefined;
  /** Default 1. */
  readonly replicas?: number | undefined;
  /** CPU for each replica, as both request and limit, such as `8`. The default grows with the number of GPUs. */
  readonly cpu?: string | undefined;
  /** Memory for each replica, as both request and limit, such as `32Gi`. The default grows with the number of GPUs. */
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

/** What `nim.deploy` has created. The model may not be ready yet. */
export interface NimDeployment {
  /** The name to pass to `waitUntilReady` and `undeploy`. */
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

/** The state of a deployed model. */
export interface NimStatus {
  readonly name: string;
  readonly model: string;
  readonly state: "Waiting" | "Ready" | "Failed";
  /**
   * What it waits for or has failed at: the queue and its machines, KServe, or its pods. A ready model is at `pods`.
   */
  readonly stage: "machines" | "kserve" | "pods";
  /** A code for the cause, such as `Unschedulable`. `message` says the same in a sentence. */
  readonly reason: string;
  readonly message: string;
  /** Who can call it: pods of the cluster, those who log in, or anyone who reaches the cluster's ingress. */
  readonly access: "cluster" | "login" | "open";
  /** The least number of replicas that it asks for. */
  readonly replicas: number;
  /** GPUs for each replica. */
  readonly gpus: number;
  /** When it was deployed, in ISO 8601. */
  readonly createdAt: string | undefined;
  /** The model's address, once it is ready. */
  readonly url?: string | undefined;
  /** Shell commands that call it, once it is ready. */
  readonly example?: string | undefined;
}

export interface NimWaitOptions {
  /** How long to wait, in milliseconds. Default: 1 hour. */
  readonly timeoutMs?: number | undefined;
  /** Called with the reason for the wait each time that it changes. */
  readonly onProgress?: ((reason: string) => void) | undefined;
  readonly signal?: AbortSignal | undefined;
}

export interface NimUndeployOptions {
  /** Leave the claim, so that the next deploy of this name need not download the model. Default true. */
  readonly keepCache?: boolean | undefined;
  readonly signal?: AbortSignal | undefined;
}

/**
 * Serves NVIDIA NIM models with KServe, in the connection's namespace.
 *
 * @example
 * const { name } = await slipway.nim.deploy({ model: "llama-3.1-8b-instruct" });
 * const { url } = await slipway.nim.waitUntilReady(name);
 */
export interface Nim {
  /** Lists the Account's models. With `search`, each of its words must be in a model's name or description. */
  models(options?: NimAccountOptions & { readonly search?: string | undefined }): Promise<NimModel[]>;
  /** Lists the builds of a model. It runs a Job that reads them from the image. */
  profiles(options: NimProfilesOptions): Promise<NimProfile[]>;
  /** Downloads a model to a claim, in a Job that holds no GPU, and resolves when that is done. */
  cache(options: NimCacheOptions): Promise<NimCache>;
  /** Lists the deployed models, including those that still wait for machines. */
  list(options?: { readonly signal?: AbortSignal | undefined }): Promise<NimStatus[]>;
  /** Asks the operator to check the Account's key now. Returns the Account, as `NAMESPACE/NAME`. */
  recheck(options?: NimAccountOptions): Promise<string>;
  /**
   * Creates all the objects that serve a model, or none if one is refused. It does not wait for the model to be ready.
   */
  deploy(options: NimDeployOptions): Promise<NimDeployment>;
  /** Waits until the model is served, and returns its status with its `url`. */
  waitUntilReady(name: string, options?: NimWaitOptions): Promise<NimStatus>;
  /**
   * Stops serving a model. Returns what it deleted, each as `Kind/name`, which is nothing if the model was not
   * deployed.
   */
  undeploy(name: string, options?: NimUndeployOptions): Promise<string[]>;
}

/** The key that `checkNimKey` checks, and how it reaches NVIDIA. */
export interface NimCheckOptions {
  /** The NGC API key. */
  readonly key: string;
  /** Checks only the model of this name. Default: every model in the catalog. */
  readonly model?: string | undefined;
  /** Also try the manifest of every model, which shows what the key may pull. */
  readonly validateAll?: boolean | undefined;
  /** Replaces the address of NGC's API. */
  readonly apiUrl?: string | undefined;
  /** Replaces the address of NVIDIA's image registry. */
  readonly registryUrl?: string | undefined;
  /** Replaces the address of NVIDIA's token service. */
  readonly authUrl?: string | undefined;
  /** Path of a CA bundle to trust in addition. */
  readonly caFile?: string | undefined;
  /** Called for every request. `status` is undefined if no reply came. */
  readonly onRequest?: ((url: string, status: number | undefined) => void) | undefined;
  readonly signal?: AbortSignal | undefined;
}

/** The result of one of the checks that `checkNimKey` makes. */
export interface NimCheckResult {
  /**
   * `catalog`: models are listed. `validation`: NVIDIA accepts the key. `models`: the key can read their details.
   * `manifests`, only with `validateAll`: the key can pull their images.
   */
  readonly check: "catalog" | "validation" | "models" | "manifests";
  /** A check is `skipped` if one that it depends on has not passed. */
  readonly result: "passed" | "failed" | "skipped";
  readonly message: string;
  /** One line for each model that was denied or failed. */
  readonly details: readonly string[];
}
