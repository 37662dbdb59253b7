import { afterAll, beforeAll } from "vitest";
import {
  type ControlPlane,
  type ControlPlaneOptions,
  startControlPlane,
} from "../../src/sandbox/control-plane/control-plane.js";
import { type TestCluster, useTenants } from "./cluster.js";
import { scratchDirectory } from "./run.js";

export interface UseControlPlaneOptions extends Pick<ControlPlaneOptions, "controllers" | "apiServerFlags"> {
  /** One for this suite alone: for tests that restart servers, compact etcd or remove shared CRDs. */
  dedicated?: boolean;
}

// Workers keep their modules from file to file. These end with the worker.
const shared = new Map<string, Promise<ControlPlane>>();

/**
 * etcd and kube-apiserver, with no operator and no stand-in. Call it at the top of a file or suite, and read its
 * fields only inside tests and hooks.
 */
export function useControlPlane({ dedicated, ...options }: UseControlPlaneOptions = {}): ControlPlane & TestCluster {
  const handle = {} as ControlPlane & TestCluster;
  const start = () => startControlPlane({ ...options, directory: scratchDirectory() });
  beforeAll(async () => {
    const key = JSON.stringify(options);
    if (!dedicated && !shared.has(key)) shared.set(key, start());
    Object.assign(handle, await (dedicated ? start() : shared.get(key)));
  });
  if (dedicated) afterAll(() => handle.stop?.());
  return Object.assign(
    handle,
    useTenants(() => handle),
  );
}
