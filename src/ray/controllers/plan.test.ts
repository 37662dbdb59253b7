import { Readable } from "node:stream";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { podTemplatesOf, type RayCluster } from "../../api/ray.js";
import { isDnsLabel } from "../../kube/names.js";
import { renderCluster } from "../client/launch.js";
import { ANNOTATIONS, childNames, dashboardAuthOf, idleTimeoutOf, usesTls } from "../conventions.js";
import { hasJobEnded, type Job } from "../jobs/types.js";
import { withIdlePause } from "../pause.js";
import { activityIn } from "./activity.js";
import { planExposure } from "./exposure.js";
import { takenAddress } from "./hosts.js";
import { idleSince } from "./idle.js";
import { endOf } from "./kept-logs.js";
import { networkPolicies } from "./network-policies.js";
import { raySettings } from "./settings.js";
import { keepPrepared, prepare } from "./webhook.js";

const defaults = raySettings.parse({});
const asked = (options = {}) => renderCluster({ name: "a", namespace: "ns", ...options }).manifest as RayCluster;
const prepared = (options = {}) => prepare(asked(options), defaults, true);
const OPENSHIFT = { routes: true, httpRoutes: true };
const PLAIN = { routes: false, httpRoutes: false };
const gateway = { name: "g", namespace: "infra" };

describe("exposure", () => {
  const namesIn = (cluster: RayCluster, settings: object, platform = OPENSHIFT) => {
    const { dashboard, ...lists } = planExposure(cluster, raySettings.parse(settings), platform);
    const names = Object.entries(lists).flatMap(([kind, list]) =>
      list.map(({ metadata }) => `${kind}/${metadata.name}`),
    );
    return [typeof dashboard === "string" ? dashboard : dashboard.reason, ...names].join(" ");
  };

  it.each([
    [{}, { ingressDomain: "d" }, OPENSHIFT, "Route routes/ray-dashboard-a routes/rayclient-a"],
    [{}, { ingressDomain: "d" }, PLAIN, "Ingress ingresses/ray-dashboard-a ingresses/rayclient-a"],
    [{}, { ingressDomain: "d", gateway }, OPENSHIFT, "HTTPRoute httpRoutes/ray-dashboard-a"],
    [{}, {}, PLAIN, "NoIngressDomain"],
    [{ localInteractive: false, auth: "none" }, {}, OPENSHIFT, "Route routes/ray-dashboard-a"],
    [{ envs: { RAY_USE_TLS: "0" } }, {}, OPENSHIFT, "Route routes/ray-dashboard-a"],
  ])("of %j with %j on %j", (options, settings, platform, expected) => {
    expect(namesIn(prepared(options), settings, platform)).toBe(expected);
  });

  it("keeps a dashboard with no token and no opt-out inside", () => {
    const cluster = prepared();
    delete cluster.spec.authOptions;
    expect(namesIn(cluster, {})).toBe("DashboardUnprotected routes/rayclient-a");
  });

  it.each([
    [{ host: "x.team.example" }, "Ingress ingresses/x"],
    [{ host: "x.evilteam.example" }, "IngressNotAllowed"],
    [{ host: "x.team.example", ingressClassName: "public" }, "IngressNotAllowed"],
    [{ host: "x.team.example", annotations: { snippet: "x" } }, "IngressNotAllowed"],
  ])("checks a tenant's Ingress %j against the allow-list", (ingress, expected) => {
    const cluster = asked({ ingressOptions: { ingresses: [{ ingressName: "x", port: 8265, ...ingress }] } });
    expect(namesIn(cluster, { allowed: { domains: ["team.example"] } })).toBe(expected);
  });

  it("keeps each host's first label valid, however long the names", () => {
    const lengths = [fc.integer({ min: 1, max: 53 }), fc.integer({ min: 1, max: 58 })] as const;
    const settings = raySettings.parse({ ingressDomain: "d" });
    const holds = fc.property(...lengths, (name, space) => {
      const namespace = "s".repeat(space);
      const cluster = prepared({ name: "n".repeat(name), namespace });
      const labels = [
        ...planExposure(cluster, settings, OPENSHIFT).routes.map(({ metadata }) => `${metadata.name}-${namespace}`),
        ...planExposure(cluster, settings, PLAIN).ingresses.map(
          ({ spec }) => spec.rules?.[0]?.host?.split(".")[0] ?? "",
        ),
        childNames(cluster).oauthService,
      ];
      return labels.length === 5 && labels.every(isDnsLabel) && labels[0] !== labels[1];
    });
    fc.assert(holds, { seed: 1, numRuns: 50 });
  });

  it("leaves a host that two namespaces already share to the one that had it first", () => {
    const settings = raySettings.parse({ ingressDomain: "d" });
    const plans = [
      { name: "train", namespace: "ml-dev" },
      { name: "train-ml", namespace: "dev" },
    ].map((ref) => planExposure(prepared(ref), settings, PLAIN));
    const ingresses = plans.flatMap((plan, year) =>
      plan.ingresses.map((it) => ({ ...it, metadata: { ...it.metadata, creationTimestamp: `202${year}` } })),
    );
    expect(plans.map((plan) => takenAddress(plan, { routes: [], httpRoutes: [], ingresses }))).toEqual([
      undefined,
      "ray-dashboard-train-ml-dev.d/",
    ]);
  });

  it("lets the router reach the dashboard's port only where no proxy stands in front", () => {
    const rules = (cluster: RayCluster) =>
      JSON.stringify(networkPolicies(cluster, planExposure(cluster, defaults, OPENSHIFT), defaults, "op")[0]);
    expect(rules(prepared())).toContain("policy-group.network.openshift.io/ingress");
    expect(rules(prepared({ auth: "oauth" }))).not.toMatch(/policy-group|"namespaceSelector":\{\}/);
  });
});

describe("preparing pods", () => {
  it("gives every Ray container and the autoscaler a certificate, but never the CA's key", () => {
    const { spec } = prepared({ enableAutoscaling: true, minWorkers: 0, maxWorkers: 1 });
    for (const container of [...podTemplatesOf(spec).map((pod) => pod.spec.containers[0]), spec.autoscalerOptions]) {
      expect(container?.env).toContainEqual({ name: "RAY_USE_TLS", value: "1" });
      expect(container?.volumeMounts?.map(({ name }) => name)).toContain("server-cert");
      expect(container?.volumeMounts?.map(({ name }) => name)).not.toContain("ca-vol");
    }
  });

  it("restores on an update what it added on creation, and adds nothing to a cluster that it did not prepare", () => {
    const before = prepared({ auth: "oauth" });
    expect(keepPrepared(asked({ auth: "oauth" }), before, { ...defaults, mTLSEnabled: false })).toEqual(before);
    expect(keepPrepared(before, before, defaults)).toEqual(before);
    expect(usesTls(keepPrepared(asked(), asked(), defaults))).toBeUndefined();
  });

  it("takes back its TLS and proxy when OpenShift AI's webhook marks the cluster after ours has run", () => {
    const cluster = prepared({ auth: "oauth" });
    cluster.metadata.annotations = { ...cluster.metadata.annotations, "odh.ray.io/secure-trusted-network": "true" };
    expect(JSON.stringify(prepare(cluster, defaults, true).spec)).not.toMatch(/8443|workspace|oauth|RAY_USE_TLS/);
  });

  it("puts the proxy in front of an unprotected cluster where the admin has turned it on", () => {
    const cluster = asked();
    delete cluster.spec.authOptions;
    expect([true, false].map((on) => dashboardAuthOf(prepare(cluster, defaults, on)))).toEqual(["oauth", "none"]);
  });
});

describe("idleness", () => {
  const at = (ms: number) => new Date(ms).toISOString();
  const job = (status: string, ended?: number) => ({ status, endedAt: ended && at(ended) }) as Job;
  it.each([
    ["an unreachable cluster is not idle", undefined, at(10), undefined],
    ["nor is one with a pending job", [job("PENDING")], at(10), undefined],
    ["the clock starts at the first look", [job("FAILED", 5)], undefined, 100],
    ["and goes on from the record", [job("SUCCEEDED", 5)], at(10), 10],
    ["a job between two looks restarts it", [job("SUCCEEDED", 50)], at(10), 50],
    ["a head's fast clock does not stop it", [job("SUCCEEDED", 500)], at(10), 100],
  ])("%s", (_, jobs, recorded, expected) => {
    const state = !jobs ? "Unknown" : jobs.every(hasJobEnded) ? "Idle" : "Busy";
    expect(idleSince({ state, endedJobs: jobs ?? [] }, recorded, 100)).toBe(expected);
  });

  it.each([
    ["no figures of the control store", "ray_node_cpu_count{} 2", undefined],
    ["no actor", "ray_gcs_x{} 1", "Idle"],
    ["a job's actor", 'ray_gcs_x{} 1\nray_actors{Name="JobSupervisor",State="ALIVE"} 1.0', "Busy"],
    ["a dead actor", 'ray_gcs_x{} 1\nray_actors{Name="A",State="DEAD"} 1.0', "Idle"],
    ["a library's helper", 'ray_gcs_x{} 1\nray_actors{Name="_StatsActor",State="ALIVE"} 1.0', "Idle"],
    ["a client's task", 'ray_gcs_x{} 1\nray_tasks{Name="f",State="SUBMITTED_TO_WORKER"} 2.0', "Busy"],
  ])("goes by the head's metrics: %s", (_, metrics, state) => expect(activityIn(metrics)?.state).toBe(state));

  it.each([
    ["a sync that says suspend: false", "IdleTimeout", { "slipway.dev/paused": "IdleTimeout t" }, true],
    ["a replace that drops every annotation", "IdleTimeout", {}, true],
    ["an earlier resume", "IdleTimeout", { "slipway.dev/resumed": "before" }, true],
    ["a resume", "IdleTimeout", { "slipway.dev/resumed": "now" }, undefined],
    ["a change by hand to a pause that was asked for", "Requested", {}, undefined],
  ])("keeps its pause against %s, or not", (_, reason, annotations, suspend) => {
    const cluster = (annotations: object, suspend: boolean) => ({
      metadata: { name: "a", annotations },
      spec: { suspend },
    });
    const before = cluster({ "slipway.dev/paused": `${reason} t`, "slipway.dev/resumed": "before" }, true);
    expect(withIdlePause(cluster(annotations, false), before)?.spec.suspend).toBe(suspend);
  });

  it("times out another SDK's cluster on bought machines only if our webhook has prepared it", () => {
    const { spec } = asked({});
    spec.headGroupSpec.template.spec.nodeSelector = { "slipway.dev/owner": "uid" };
    const timeoutOf = (annotations) => idleTimeoutOf({ metadata: { name: "a", annotations }, spec });
    expect([timeoutOf({ [ANNOTATIONS.preparedBy]: "slipway" }), timeoutOf({})]).toEqual([3_600_000, undefined]);
  });

  it("times out by default only on bought machines", () => {
    const timeoutOf = (options: object, bought: boolean) => {
      const cluster = asked(options);
      if (bought) cluster.spec.headGroupSpec.template.spec.nodeSelector = { "slipway.dev/owner": "uid" };
      return idleTimeoutOf(cluster);
    };
    expect([timeoutOf({}, true), timeoutOf({}, false), timeoutOf({ idleTimeout: "never" }, true)]).toEqual([
      3_600_000,
      undefined,
      undefined,
    ]);
  });
});

it("keeps the end of a long log, and says that it is cut", async () => {
  expect(await endOf(Readable.from(["a\n", "b\n"]), 4)).toBe("a\nb\n");
  expect(await endOf(Readable.from([...Array(9).fill("a\n"), "b\n"]), 4)).toMatch(/^\[Only the end.*\]\na\nb\n$/);
});
