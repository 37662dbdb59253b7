// Asks Prometheus which pods' GPUs do nothing. A pod that it knows nothing of is never taken to be idle.
import { readFile } from "node:fs/promises";
import * as z from "zod";
import { MachineClaims } from "../../api/machine-claim.js";
import { keyOf } from "../../kube/objects.js";
import { type Controller, defineLoop, type Result, requeueAfter } from "../../runtime/index.js";
import { SlipwayError } from "../../support/errors.js";
import { sameJson, tryParseJson } from "../../support/json.js";
import { parseInput } from "../../support/schema.js";
import { MiB } from "../../support/streams.js";
import type { CapacitySettings } from "../settings.js";

type Settings = CapacitySettings["gpuMetrics"];

/**
 * The metrics of GPU activity. The first that has a value for a pod is used, and a value below one percent means idle.
 */
const SERIES = [
  { name: "DCGM_FI_PROF_GR_ENGINE_ACTIVE", idleBelow: 0.01 },
  { name: "DCGM_FI_DEV_GPU_UTIL", idleBelow: 1 },
];
const UP = { name: "slipway_gpu_metrics_up", help: "Whether the last query for GPU activity was answered." };

const answerSchema = z.object({
  data: z.object({
    result: z.array(z.object({ metric: z.record(z.string(), z.string()), value: z.tuple([z.number(), z.string()]) })),
  }),
});

export class GpuActivity extends EventTarget {
  /** The pods whose GPUs are idle, as namespace/name. The event `change` is emitted when this changes. */
  idlePods: ReadonlySet<string> = new Set();

  controller(settings: () => CapacitySettings): Controller {
    let askedAt = Number.NEGATIVE_INFINITY;
    return defineLoop({
      name: "gpu-activity",
      watches: [MachineClaims],
      run: async ({ cache, log, metrics, signal }): Promise<Result> => {
        const { gpuMetrics } = settings();
        if (!gpuMetrics.url || !cache.list(MachineClaims).some(({ spec }) => spec.offer.gpus > 0)) {
          this.#set([]);
          return undefined;
        }
        const wait = askedAt + gpuMetrics.interval - performance.now();
        if (wait > 0) return requeueAfter(wait);
        askedAt = performance.now();
        const idle = await idlePods(gpuMetrics.url, gpuMetrics, signal).catch((error: unknown) => {
          signal.throwIfAborted();
          log.warn({ error }, "cannot read GPU activity from Prometheus");
        });
        metrics.gauge(UP).set(idle ? 1 : 0);
        this.#set(idle ?? []);
        return requeueAfter(gpuMetrics.interval);
      },
    });
  }

  #set(pods: string[]): void {
    if (sameJson(pods.sort(), [...this.idlePods])) return;
    this.idlePods = new Set(pods);
    this.dispatchEvent(new Event("change"));
  }
}

async function idlePods(
  base: string,
  { tokenFile, caFile, interval }: Settings,
  signal: AbortSignal,
): Promise<string[]> {
  const { HttpClient, isPrivateChannel } = await import("../../support/http.js");
  if (tokenFile && !isPrivateChannel(base))
    throw new SlipwayError("capacity.gpuMetrics.url must be https to get a token");
  const headers = tokenFile ? { authorization: `Bearer ${(await readFile(tokenFile, "utf8")).trim()}` } : {};
  const http = new HttpClient(caFile && (await readFile(caFile, "utf8")));
  const idle = new Map<string, boolean>();
  try {
    for (const { name, idleBelow } of SERIES) {
      // The windows overlap, so that a short burst of work between two queries is not missed.
      const peak = `max_over_time(${name}[${Math.ceil((2 * interval) / 1000)}s])`;
      const url = new URL(`${base.replace(/\/$/, "")}/api/v1/query`);
      url.searchParams.set("query", `max by (namespace, pod, exported_namespace, exported_pod) (${peak})`);
      const { status, body } = await http.send({ url, headers, timeoutMs: 30_000, maxBytes: 32 * MiB, signal });
      if (status !== 200) throw new SlipwayError(`${url.host} answered ${status}`);
      const known = new Set(idle.keys());
      const { data } = parseInput(answerSchema, tryParseJson(body.toString()), url.host);
      for (const { metric, value } of data.result) {
        // If Prometheus gives `pod` and `namespace` the exporter's own values, it renames the originals to
        // `exported_*`.
        const prefix = metric.exported_pod === undefined ? "" : "exported_";
        const pod = keyOf({ namespace: metric[`${prefix}namespace`], name: metric[`${prefix}pod`] ?? "" });
        if (!known.has(pod)) idle.set(pod, (idle.get(pod) ?? true) && Number(value[1]) < idleBelow);
      }
    }
  } finally {
    http.close();
  }
  return [...idle].flatMap(([pod, isIdle]) => (isIdle ? pod : []));
}
