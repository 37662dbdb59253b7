import { startConsole } from "../../console/server.js";
import { DEFAULT_NAMESPACE } from "../../operator/instance.js";
import type { Sandbox } from "../../sandbox/sandbox.js";

/** Serves the admin's console from the sandbox's own process, so that it ends when the sandbox does. */
export async function serveConsole({ plane }: Sandbox, signal: AbortSignal): Promise<string> {
  const flags = ["--kubeconfig", plane.adminKubeconfig];
  const options = { port: 0, namespace: undefined, operatorNamespace: DEFAULT_NAMESPACE, flags };
  return (await startConsole(plane.admin.with({ signal }), options)).url;
}
