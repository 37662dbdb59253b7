import { type InferenceService, InferenceServices } from "../../api/kserve.js";
import type { KubeClient } from "../../kube/client.js";
import { findCondition } from "../../kube/conditions.js";
import { waitForObject } from "../../kube/wait.js";
import { SlipwayError } from "../../support/errors.js";
import type { NimWaitOptions } from "./types.js";

export function waitUntilReady(
  client: KubeClient,
  name: string,
  { timeoutMs, onProgress }: NimWaitOptions,
): Promise<{ url: string | undefined }> {
  let lastReason: string | undefined;
  const check = (service: InferenceService | undefined): { url: string | undefined } | undefined => {
    if (!service) throw new SlipwayError(`there is no InferenceService ${client.namespace}/${name}`);
    const { conditions, modelStatus, url } = service.status ?? {};
    const ready = findCondition(conditions, "Ready");
    if (ready?.status === "True") return { url };
    const reason = modelStatus?.lastFailureInfo?.message || ready?.message || ready?.reason || "waiting for KServe";
    if (["InvalidSpec", "BlockedByFailedLoad"].includes(modelStatus?.transitionStatus ?? "")) {
      throw new SlipwayError(`${name} failed to start: ${reason}`);
    }
    if (reason !== lastReason) onProgress?.(reason);
    lastReason = reason;
    return undefined;
  };
  return waitForObject(client, InferenceServices, { name, namespace: client.namespace }, check, {
    what: `${name} to be ready`,
    timeoutMs,
  });
}
