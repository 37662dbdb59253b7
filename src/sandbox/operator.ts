import { join } from "node:path";
import { MutatingWebhookConfigurations, ValidatingWebhookConfigurations } from "../api/admission.js";
import { Leases } from "../api/coordination.js";
import { Namespaces } from "../api/core.js";
import { ClusterRoles } from "../api/rbac.js";
import { resolveKind } from "../kube/discovery.js";
import type { Kind } from "../kube/kind.js";
import type { Manifest } from "../kube/objects.js";
import { waitForList, waitForObject } from "../kube/wait.js";
import { accessObjects, installedCrds } from "../operator/install/access.js";
import { USER_ROLE } from "../operator/install/rbac.js";
import { DEFAULT_NAMESPACE, instancesOf } from "../operator/instance.js";
import { PARTS } from "../operator/parts.js";
import { parseSettings } from "../operator/settings.js";
import { containsJson, type JsonObject } from "../support/json.js";
import type { ControlPlane } from "./control-plane/control-plane.js";
import { logFileOf } from "./control-plane/server.js";
import { mergeSettings, OperatorProcess, operatorPorts } from "./operator-process.js";
import { LOOPBACK } from "./ports.js";
import { START_TIMEOUT_MS } from "./process.js";
import { scraperOf } from "./scraper.js";

export interface OperatorChoice {
  /** Default: all. With none, no operator runs. */
  readonly parts?: readonly string[] | undefined;
  /** Laid over the sandbox's own settings. */
  readonly settings?: JsonObject | undefined;
}

const SANDBOX_SETTINGS = {
  capacity: { maxMachines: 20 },
  // A busy machine can keep the operator from renewing its Lease for much longer than a cluster would.
  leaderElection: { leaseDuration: "45s", renewDeadline: "40s" },
};
const WAIT = { timeoutMs: START_TIMEOUT_MS };

export async function crdsOfAllParts(): Promise<ReturnType<typeof installedCrds>> {
  return installedCrds(await parseSettings({ parts: Object.keys(PARTS) }));
}

/** Installs the shipped RBAC and webhook configurations, and runs a process for each instance. */
export class SandboxOperator {
  /** By instance name: `slipway`, and one for each isolated part. */
  readonly processes = new Map<string, OperatorProcess>();
  readonly #plane: ControlPlane;
  readonly #base: JsonObject;
  #settings: JsonObject = {};
  #replicas: OperatorProcess[] = [];
  #installed: Array<{ kind: Kind; object: Manifest }> = [];
  #launches = 0;

  /** `fromStandIns` are the settings that point the operator at them. */
  constructor(plane: ControlPlane, fromStandIns: readonly JsonObject[]) {
    this.#plane = plane;
    this.#base = mergeSettings(SANDBOX_SETTINGS, ...fromStandIns);
  }

  get main(): OperatorProcess {
    const found = this.processes.get("slipway") ?? [...this.processes.values()][0];
    if (!found) throw new TypeError("no part is on, so no operator runs");
    return found;
  }

  /** Replaces whatever runs. Parts that are now off lose their rights and webhooks. */
  async deploy({ parts = Object.keys(PARTS), settings }: OperatorChoice, signal?: AbortSignal): Promise<void> {
    await this.#undeploy();
    if (parts.length === 0) return;
    const admin = this.#plane.admin.with({ signal });
    this.#settings = mergeSettings(this.#base, settings);
    for (const instance of instancesOf(await parseSettings({ ...this.#settings, parts }))) {
      const { name, namespace } = instance;
      const own = instance.parts.map(({ part }) => part.name);
      const ports = await operatorPorts();
      const webhook = { url: `https://${LOOPBACK}:${ports.webhooks}` };
      await admin.apply(Namespaces, { metadata: { name: namespace } });
      for (const object of accessObjects(await parseSettings(mergeSettings(this.#settings, { parts: own, webhook })))) {
        const kind = await resolveKind(admin, object);
        await admin.apply(kind, object);
        this.#installed.push({ kind, object });
      }
      const file = name.replace(/^slipway/, "operator");
      const kubeconfig = await this.#plane.writeKubeconfig(
        file,
        { serviceAccount: { name, namespace } },
        { namespace },
      );
      const scrape = await scraperOf(this.#plane.admin, instance);
      const replica = new OperatorProcess({ ...this.#filesOf(file), kubeconfig, parts: own, ports, scrape });
      this.processes.set(name, replica);
      await replica.writeSettings(this.#settings);
      await replica.start(signal);
      for (const { kind, name: configuration } of instance.webhookGroups) {
        const what = `the CA of webhook configuration ${configuration}`;
        await waitForObject(
          admin,
          kind,
          { name: configuration },
          (stored) => stored?.webhooks?.every(({ clientConfig }) => clientConfig.caBundle),
          { ...WAIT, what },
        );
      }
    }
    await waitForList(
      admin,
      ClusterRoles,
      (roles) => {
        const held = roles.find(({ metadata }) => metadata.name === USER_ROLE)?.rules ?? [];
        const sources = roles.filter(({ metadata }) => metadata.labels?.["slipway.dev/aggregate-to-user"]);
        return sources.flatMap(({ rules }) => rules ?? []).every((rule) => held.some((h) => containsJson(h, rule)));
      },
      { ...WAIT, what: `ClusterRole ${USER_ROLE} to gain its rules` },
    );
  }

  /** Lays `changes` over the settings files. The operator rereads them within a second. */
  async writeSettings(changes: JsonObject): Promise<void> {
    this.#settings = mergeSettings(this.#settings, changes);
    await Promise.all(this.#all().map((replica) => replica.writeSettings(this.#settings)));
  }

  /** Starts one more replica of the main instance. Webhook calls still go to the first. */
  async addReplica(): Promise<OperatorProcess> {
    const files = this.#filesOf(`operator-replica-${++this.#launches}`);
    const replica = new OperatorProcess({ ...this.main.launch, ...files, ports: await operatorPorts() });
    this.#replicas.push(replica);
    await replica.writeSettings(this.#settings);
    await replica.start();
    return replica;
  }

  async killAll(): Promise<void> {
    await Promise.all(this.#all().map((replica) => replica.kill()));
  }

  #all(): OperatorProcess[] {
    return [...this.processes.values(), ...this.#replicas];
  }

  #filesOf(name: string): { stem: string; logFile: string } {
    return { stem: join(this.#plane.directory, name), logFile: logFileOf(this.#plane.directory, name) };
  }

  async #undeploy(): Promise<void> {
    const { admin } = this.#plane;
    await this.killAll();
    const namespace = String(this.#settings.namespace ?? DEFAULT_NAMESPACE);
    for (const name of this.processes.keys()) await admin.delete(Leases, { name, namespace });
    const revoked = [ClusterRoles, MutatingWebhookConfigurations, ValidatingWebhookConfigurations].map((k) => k.kind);
    for (const { kind, object } of this.#installed) if (revoked.includes(kind.kind)) await admin.delete(kind, object);
    this.processes.clear();
    this.#replicas = [];
    this.#installed = [];
  }
}
