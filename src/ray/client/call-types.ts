// The public types of the calls that hold a cluster for a function, or go into its pods.
import type { CallOptions } from "../jobs/types.js";
import type { RayCallOptions, RayLaunch } from "./types.js";

/** A cluster that has been asked for, and that goes when the function that was given it ends. */
export interface RayScope extends RayLaunch {
  /** Aborts when the cluster is about to go. Give it to the calls that wait. */
  readonly signal: AbortSignal;
}

export interface RayScopeOptions extends CallOptions {
  /** The operator takes the cluster down once this process has been silent for so long. Default: five minutes. */
  readonly leaseMs?: number | undefined;
}

export interface RayPodOptions extends RayCallOptions {
  /** One of the cluster's pods. Default: the head. */
  readonly pod?: string | undefined;
}

export interface RayExecOptions extends RayPodOptions {
  /** For the command's standard input. The command never sees the end of it. */
  readonly input?: AsyncIterable<Uint8Array> | undefined;
  /** Gives the command a terminal, and yields its size at the start and at each change. */
  readonly terminal?: AsyncIterable<{ readonly columns: number; readonly rows: number }> | undefined;
  /** No more is read until a returned promise has settled. */
  onOutput?(bytes: Uint8Array, stream: "stdout" | "stderr"): unknown;
}
