import type { Kind } from "./kind.js";
import type { KubeObject, ObjectRef, Stored } from "./objects.js";

export type FieldValidation = "Ignore" | "Warn" | "Strict";

/** Hears of each successful write, so that a cache can show it before the watch does. */
export interface WriteObserver {
  written(kind: Kind, object: Stored<KubeObject>): void;
  deleted?(kind: Kind, ref: ObjectRef, uid: string | undefined): void;
}

export interface ClientDefaults {
  readonly signal?: AbortSignal | undefined;
  /** Limit for one attempt of a request. Default 30 s. */
  readonly timeoutMs?: number;
  /** Default `slipway`. */
  readonly fieldManager?: string;
  /** Default: the server's (`Warn`), or `Strict` if `SLIPWAY_FIELD_VALIDATION` says so. */
  readonly fieldValidation?: FieldValidation;
  /** Runs before every write, and throws to stop it. */
  readonly beforeWrite?: () => void;
}

export interface ListOptions {
  /** Default: all namespaces. */
  readonly namespace?: string | undefined;
  readonly labelSelector?: string | undefined;
  readonly fieldSelector?: string | undefined;
  /** Ask the server for `metadata` alone. */
  readonly metadataOnly?: boolean | undefined;
  /** Default 500. Lower it for kinds whose objects are large. */
  readonly pageSize?: number | undefined;
  /**
   * Reads the API server's cache, in one page that may be a moment old. Use it to pick a few pods out of the whole cluster
   * before a watch. Some servers otherwise read every pod from etcd in one request, which times out on a large cluster.
   */
  readonly fromServerCache?: boolean | undefined;
}

export interface Page<T extends KubeObject> {
  readonly items: Stored<T>[];
  readonly resourceVersion: string;
}

export interface WriteOptions {
  readonly subresource?: "status";
  readonly dryRun?: boolean | undefined;
  readonly fieldManager?: string | undefined;
  readonly fieldValidation?: FieldValidation;
}

export interface DeleteOptions {
  /** Default `Background`, as kubectl does. The server's own default for a Job would orphan its pods. */
  readonly propagationPolicy?: "Background" | "Foreground" | "Orphan";
  readonly gracePeriodSeconds?: number;
  /** Delete only if the object is still at this version. */
  readonly resourceVersion?: string;
  readonly dryRun?: boolean | undefined;
}

export type JsonPatch = ReadonlyArray<{ op: "add" | "remove" | "replace" | "test"; path: string; value?: unknown }>;
