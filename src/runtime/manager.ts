import { randomBytes } from "node:crypto";
import { createServer, type Server } from "node:http";
import { createServer as createSecureServer, type Server as SecureServer } from "node:https";
import { hostname } from "node:os";
import type { KubeClient } from "../kube/client.js";
import type { ObjectRef } from "../kube/objects.js";
import type { ReflectorTiming } from "../kube/reflector.js";
import { whenAborted } from "../support/async.js";
import { type ListenAddress, listen, shutDown } from "../support/server.js";
import type { Controller } from "./controller/types.js";
import { Engine } from "./engine.js";
import { LeaderElector, type LeaseTiming } from "./leader.js";
import type { ScrapeCheck } from "./scrape-access.js";
import { standard } from "./standard-metrics.js";
import { metricsListener, probeServer } from "./status-servers.js";
import type { Telemetry } from "./telemetry.js";
import { certificateKeeper, type KeeperOptions } from "./webhook/certificate-keeper.js";
import type { Webhook } from "./webhook/define.js";
import { webhookServer } from "./webhook/server.js";

export interface ManagerOptions extends Telemetry {
  readonly client: KubeClient;
  readonly controllers: readonly Controller[];
  readonly probeAddress: ListenAddress;
  readonly metricsAddress: ListenAddress;
  /** With it, metrics are served over TLS, with the certificate of `admission`. Without, they are open to all. */
  readonly scrapeCheck?: ScrapeCheck | undefined;
  /** Without it, this process leads at once. */
  readonly election?: { readonly lease: ObjectRef; readonly timing: LeaseTiming } | undefined;
  readonly admission?:
    | ({ readonly address: ListenAddress; readonly webhooks: readonly Webhook[] } & Omit<KeeperOptions, "serve">)
    | undefined;
  /** How long runs under way may take to finish at shutdown. */
  readonly shutdownMs: number;
  readonly timing?: ReflectorTiming | undefined;
  /** Called once the servers listen. */
  readonly onStarted?: (started: { ports: Readonly<Record<string, number>>; engine: Engine }) => void;
}

const SERVER_GRACE_MS = 2000;

/** Runs an operator process until `stop` aborts. It rejects if the Lease is lost, and the process must then exit. */
export async function runManager(options: ManagerOptions, stop: AbortSignal): Promise<void> {
  const { client, admission, election, scrapeCheck, log, health } = options;
  const identity = `${hostname()}_${randomBytes(6).toString("hex")}`;
  const elector = election && new LeaderElector(client, election.lease, identity, election.timing, log);
  const controllers = [...options.controllers];
  const metrics = metricsListener(options, scrapeCheck);
  const secured: SecureServer[] = scrapeCheck ? [createSecureServer(metrics)] : [];
  const servers: Array<{ name: string; server: Server; address: ListenAddress }> = [
    { name: "probes", server: probeServer(health), address: options.probeAddress },
    { name: "metrics", server: secured[0] ?? createServer(metrics), address: options.metricsAddress },
  ];
  if (admission) {
    const server = webhookServer(admission.webhooks, client, options);
    const ready = health.holdUnready("waiting for the webhook certificate");
    const serve: KeeperOptions["serve"] = ({ cert, key }) => {
      for (const each of [server, ...secured]) each.setSecureContext({ cert, key });
      ready();
    };
    controllers.push(certificateKeeper({ ...admission, serve }));
    if (admission.webhooks.length > 0) servers.push({ name: "webhooks", server, address: admission.address });
  }

  try {
    const ports: Record<string, number> = {};
    for (const { name, server, address } of servers) ports[name] = await listen(server, address, name);
    log.info({ ports, identity }, "listening");
    const engine = new Engine({ ...options, controllers, identity });
    options.onStarted?.({ ports, engine });
    // The Lease goes first, because a standby need not wait for connections to this replica's servers to close.
    if (await work(engine, elector, options, stop)) await elector?.release();
  } finally {
    await Promise.all(servers.map(({ server }) => shutDown(server, SERVER_GRACE_MS)));
  }
  log.info("stopped");
}

/** Waits to lead, leads until told to stop, then drains. Returns whether it led. */
async function work(
  engine: Engine,
  elector: LeaderElector | undefined,
  options: ManagerOptions,
  stop: AbortSignal,
): Promise<boolean> {
  const { election, shutdownMs, log, metrics, health } = options;
  const leader = metrics.gauge(standard.leader).labels({ name: election?.lease.name ?? "" });
  leader.set(0);
  const leading = (await elector?.acquire(stop, () => engine.standBy())) ?? true;
  const drained = new AbortController();
  const drain = async (): Promise<void> => {
    await whenAborted(stop);
    health.holdUnready("shutting down");
    await engine.stop(shutdownMs);
    drained.abort();
  };
  if (leading) {
    log.info("leading");
    leader.set(1);
    engine.lead(() => elector?.assertLeading());
  }
  try {
    // Renewals go on through the drain, which would otherwise outlast the Lease.
    await Promise.all([drain(), leading && elector?.hold(drained.signal)]);
    return leading;
  } catch (error) {
    await engine.stop(0);
    throw error;
  } finally {
    leader.set(0);
  }
}
