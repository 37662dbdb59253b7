import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { ServiceAccounts } from "../../api/core.js";
import { KubeClient } from "../../kube/client.js";
import { objectPath } from "../../kube/kind.js";
import type { ObjectRef } from "../../kube/objects.js";
import { issueCertificate } from "../../support/certificates.js";
import { writeAtomically } from "../../support/files.js";
import type { JsonObject } from "../../support/json.js";
import { answersOk } from "../http.js";
import { freePort, LOOPBACK } from "../ports.js";
import { type Child, START_TIMEOUT_MS, startPatiently } from "../process.js";
import { type FindOptions, findProgram } from "../programs/find.js";
import { withTeardown } from "../teardown.js";
import { type Etcd, startEtcd } from "./etcd.js";
import { apiServerFlags, controllerManagerFlags, schedulerFlags } from "./flags.js";
import { renderKubeconfig } from "./kubeconfig.js";
import { CREDENTIAL_LIFETIME_MS, createPki } from "./pki.js";
import { type Flags, type ServerOptions, startServer } from "./server.js";

export interface ControlPlaneOptions extends FindOptions, ServerOptions {
  /** Also run the controller manager and the scheduler. */
  readonly controllers?: boolean | undefined;
  /** Added to the API server's flags, or put in their place: `{ "watch-cache": false }`. */
  readonly apiServerFlags?: Flags | undefined;
  /** More names for its certificate, such as the address at which pods reach it. */
  readonly apiServerHosts?: readonly string[] | undefined;
}

export type Identity =
  { readonly user: string; readonly groups?: readonly string[] } | { readonly serviceAccount: ObjectRef };

export interface KubeconfigOptions {
  readonly namespace?: string | undefined;
  /** Another way to the API server, such as a proxy. */
  readonly server?: string | undefined;
}

/** A real etcd and kube-apiserver on loopback. */
export interface ControlPlane {
  readonly directory: string;
  readonly server: string;
  readonly port: number;
  /** PEM of the CA that signed the API server's certificate. */
  readonly ca: string;
  readonly etcd: Etcd;
  readonly admin: KubeClient;
  readonly adminKubeconfig: string;
  /** Writes `NAME.kubeconfig` with fresh credentials, and returns its path. */
  writeKubeconfig(name: string, identity: Identity, options?: KubeconfigOptions): Promise<string>;
  /** Adds an extension to the admin's kubeconfig and to those written from now on. */
  addExtension(name: string, extension: object): Promise<void>;
  /** Starts the controller manager and scheduler. Install CRDs first: the garbage collector looks every 30 s. */
  startControllers(): Promise<void>;
  /** Kills the API server, as a crash would. */
  stopApiServer(): Promise<void>;
  /** Kills the API server if it runs, and starts it on the same port. */
  restartApiServer(): Promise<void>;
  stop(): Promise<void>;
}

const ADMIN: Identity = { user: "admin", groups: ["system:masters"] };

export async function startControlPlane(options: ControlPlaneOptions): Promise<ControlPlane> {
  const { directory, signal } = options;
  const etcdProgram = await findProgram("etcd", options);
  const apiServerProgram = await findProgram("kube-apiserver", options);
  options.onProgress?.("Starting etcd and kube-apiserver");
  await mkdir(join(directory, "logs"), { recursive: true, mode: 0o700 });

  return withTeardown(async (teardown) => {
    const etcd = await startEtcd(etcdProgram, options, teardown, signal);
    const pki = await createPki(directory, "kube-apiserver", options.apiServerHosts);
    const port = await freePort();
    const [server, ca] = [`https://${LOOPBACK}:${port}`, pki.authority.cert];
    const flags = { ...apiServerFlags(port, pki, etcd), ...options.apiServerFlags };

    // Nothing here is worth a graceful stop, and the API server's takes seconds.
    let apiServer: Child | undefined;
    let manager: Child | undefined;
    const stopApiServer = async (): Promise<void> => void (await apiServer?.kill());
    const restartApiServer = async (): Promise<void> => {
      // No load balancer keeps it away until the server is ready. Before that, discovery lacks the CRDs, and it would
      // remove a namespace with custom resources still inside.
      manager?.signal("SIGSTOP");
      await stopApiServer();
      const launch = (): Child => {
        apiServer = startServer("kube-apiserver", apiServerProgram, flags, options);
        return apiServer;
      };
      await startPatiently(launch, () => answersOk(`${server}/readyz`, { ca }), signal);
      manager?.signal("SIGCONT");
    };
    teardown.add(stopApiServer);
    await restartApiServer();

    const extensions: JsonObject = {};
    const writeKubeconfig: ControlPlane["writeKubeconfig"] = async (name, identity, overrides = {}) => {
      const credentials =
        "user" in identity
          ? await issueCertificate(
              { commonName: identity.user, organizations: identity.groups, lifetimeMs: CREDENTIAL_LIFETIME_MS },
              pki.authority,
            )
          : await requestToken(admin, identity.serviceAccount);
      const path = join(directory, `${name}.kubeconfig`);
      const { namespace, server: address = server } = overrides;
      await writeAtomically(path, renderKubeconfig({ server: address, ca, credentials, namespace, extensions }));
      return path;
    };
    const adminKubeconfig = await writeKubeconfig("admin", ADMIN);
    const connected = await KubeClient.connect({ kubeconfig: adminKubeconfig });
    const admin: KubeClient = connected.with({ timeoutMs: START_TIMEOUT_MS });
    teardown.add(() => admin.close());

    const startControllers = async (): Promise<void> => {
      const schedulerProgram = await findProgram("kube-scheduler", options);
      const managerProgram = await findProgram("kube-controller-manager", options);
      const scheduler = startServer("kube-scheduler", schedulerProgram, schedulerFlags(adminKubeconfig), options);
      teardown.add(() => Promise.all([scheduler.kill(), manager?.kill()]));
      const launch = (): Child => {
        const own = controllerManagerFlags(adminKubeconfig, directory);
        manager = startServer("kube-controller-manager", managerProgram, own, options);
        return manager;
      };
      await startPatiently(
        launch,
        () => admin.find(ServiceAccounts, { name: "default", namespace: "default" }),
        signal,
      );
      if (!scheduler.running) throw scheduler.failure();
    };
    if (options.controllers) await startControllers();

    return {
      directory,
      server,
      port,
      ca,
      etcd,
      admin,
      adminKubeconfig,
      writeKubeconfig,
      startControllers,
      stopApiServer,
      restartApiServer,
      async addExtension(name, extension): Promise<void> {
        extensions[name] = extension;
        await writeKubeconfig("admin", ADMIN);
      },
      stop: () => teardown.run(),
    };
  });
}

async function requestToken(admin: KubeClient, account: ObjectRef): Promise<{ token: string }> {
  const path = objectPath(ServiceAccounts, account, "token");
  const body = { spec: { expirationSeconds: CREDENTIAL_LIFETIME_MS / 1000 } };
  const { status } = await admin.request<{ status: { token: string } }>({ method: "POST", path, body });
  return { token: status.token };
}
