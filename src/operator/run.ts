import { Leases } from "../api/coordination.js";
import { KubeClient } from "../kube/client.js";
import type { ConnectionOptions } from "../kube/kubeconfig.js";
import { Transport, type TransportHooks } from "../kube/transport.js";
import type { Engine } from "../runtime/engine.js";
import { Health } from "../runtime/health.js";
import { createLogger } from "../runtime/log.js";
import { type ManagerOptions, runManager } from "../runtime/manager.js";
import { Metrics } from "../runtime/metrics.js";
import { scrapeCheck } from "../runtime/scrape-access.js";
import { standard } from "../runtime/standard-metrics.js";
import type { Telemetry } from "../runtime/telemetry.js";
import { packageVersion } from "../support/package.js";
import { type Instance, instanceOf } from "./instance.js";
import { Predecessors } from "./predecessors.js";
import { type CoreSettings, loadSettings, type Settings } from "./settings.js";
import { watchSettings } from "./settings-watch.js";

export interface OperatorOptions extends ConnectionOptions {
  /** Path of the settings file. */
  readonly config?: string | undefined;
  /** Comma-separated part names. Overrides the file's. */
  readonly parts?: string | undefined;
}

/** Runs the operator until `stop` aborts. */
export async function runOperator(options: OperatorOptions, stop: AbortSignal): Promise<void> {
  const load = (): Promise<Settings> =>
    loadSettings(options.config, { parts: options.parts, namespace: options.namespace });
  let settings = await load();
  const { core } = settings;
  const log = createLogger(core.logLevel);
  const telemetry: Telemetry = { log, metrics: new Metrics(), health: new Health(log) };
  const client: KubeClient = await KubeClient.connect(
    options,
    requestHooks(telemetry, () => client.connection.server),
  );
  const instance = instanceOf(settings.parts, core.namespace ?? client.namespace, () => settings);
  const lease = { name: instance.name, namespace: instance.namespace };
  // A separate client, so that authorising a scrape does not change the request counts that it reads. It must answer
  // within a scrape's 10 s.
  const reviewer = new KubeClient(new Transport(client.connection), { timeoutMs: 4000 });

  try {
    // Fail at the start, where the cause is most likely a wrong kubeconfig or missing RBAC. Later failures are retried
    // for ever.
    await client.with({ signal: stop }).find(Leases, lease);
    log.info({ version: packageVersion(), parts: core.parts, namespace: instance.namespace }, "starting");
    telemetry.metrics.includeProcess();
    telemetry.metrics.gauge(standard.settingsValid).set(1);

    let engine: Engine | undefined;
    const onChange = (loaded: Settings): void => {
      settings = loaded;
      log.level = loaded.core.logLevel;
      engine?.resync();
    };
    if (options.config && options.config !== "-")
      watchSettings({ path: options.config, initial: settings, load, onChange }, telemetry, stop);
    const predecessors = new Predecessors(() => settings);
    const controllers = instance.parts.flatMap(({ part, environment }) =>
      part.controllers(environment).map((controller) => ({ ...controller, predecessors: predecessors.of(part) })),
    );
    await runManager(
      {
        ...telemetry,
        client,
        controllers: [predecessors.controller(), ...controllers],
        probeAddress: core.probeAddress,
        metricsAddress: core.metricsAddress,
        scrapeCheck: core.metricsSecure ? scrapeCheck(reviewer) : undefined,
        election: core.leaderElection.enabled ? { lease, timing: core.leaderElection } : undefined,
        admission: admissionOf(instance, core),
        shutdownMs: core.shutdownTimeout,
        onStarted: (started) => {
          engine = started.engine;
        },
      },
      stop,
    );
  } catch (error) {
    // Told to stop before it had started.
    if (error !== stop.reason) throw error;
  } finally {
    client.close();
    reviewer.close();
  }
}

function admissionOf(
  { name, namespace, certificateSecret, webhookGroups }: Instance,
  { webhook, metricsSecure }: CoreSettings,
): ManagerOptions["admission"] {
  if (webhookGroups.length === 0 && !metricsSecure) return undefined;
  return {
    address: webhook.address,
    webhooks: webhookGroups.flatMap(({ webhooks }) => webhooks),
    configurations: webhookGroups,
    secret: { name: certificateSecret, namespace },
    hosts: [webhook.url ? new URL(webhook.url).hostname.replace(/^\[|\]$/g, "") : `${name}.${namespace}.svc`],
    lifetimeMs: webhook.certificateLifetime,
  };
}

function requestHooks({ log, metrics }: Telemetry, server: () => string): TransportHooks {
  const requests = metrics.counter(standard.requests);
  let host: string | undefined;
  return {
    onWarning: (warning) => log.debug({ warning }, "the API server warns"),
    onResponse(method, status): void {
      host ??= new URL(server()).host;
      requests.inc({ code: status ?? "<error>", method, host });
    },
  };
}
