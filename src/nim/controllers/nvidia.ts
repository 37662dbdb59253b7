import type { Metrics } from "../../runtime/index.js";
import { readText } from "../../support/files.js";
import { sameJson } from "../../support/json.js";
import { NgcClient } from "../ngc/client.js";
import { SharedCatalog } from "../ngc/shared-catalog.js";
import type { NimSettings } from "../settings.js";

export interface Nvidia {
  readonly ngc: NgcClient;
  readonly catalog: SharedCatalog;
}

const REQUESTS = {
  name: "slipway_ngc_requests_total",
  help: "Requests to NVIDIA.",
  labelNames: ["call", "code"],
} as const;

/** Gives all Accounts one client, and so one limit. It is made anew when the settings or the CA file change. */
export function sharedNvidia(settings: () => NimSettings): (metrics: Metrics) => Promise<Nvidia> {
  let current: (Nvidia & { readonly options: object }) | undefined;
  return async (metrics) => {
    const { apiUrl, registryUrl, authUrl, caFile, timeout, concurrency, requestsPerSecond } = settings();
    const ca = caFile && (await readText(caFile));
    const options = { apiUrl, registryUrl, authUrl, ca, timeoutMs: timeout, concurrency, requestsPerSecond };
    if (!current || !sameJson(current.options, options)) {
      const requests = metrics.counter(REQUESTS);
      const ngc = new NgcClient({
        ...options,
        onRequest: (call, _url, status) => requests.inc({ call, code: status ?? "<error>" }),
      });
      current = { options, ngc, catalog: new SharedCatalog(ngc) };
    }
    return current;
  };
}
