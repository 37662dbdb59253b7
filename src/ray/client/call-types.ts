// The public types of the calls that hold a cluster for a function, or go into its pods.
import type { CallOptions } from "../jobs/types.js";
import type { RayCallOptions, RayLaunch } from "./types.js";

/** The cluster that `ray.withCluster` passes to its function. It is taken down when that function ends. */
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

/** Where `ray.exec` runs a command, and how its input and output are connected. */
export interface RayExecOptions extends RayPodOptions {
  /** Bytes for the command's standard input. The command is never told that they have ended. */
  readonly input?: AsyncIterable<Uint8Array> | undefined;
  /** Gives the command a terminal, and yields its size at the start and at each change. */
  readonly terminal?: AsyncIterable<{ readonly columns: number; readonly rows: number }> | undefined;
  /** Called with each piece of output. If it returns a promise, no more is read until that has settled. */
  onOutput?(bytes: Uint8Array, stream: "stdout" | "stderr"): unknown;
}
