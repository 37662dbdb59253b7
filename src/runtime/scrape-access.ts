import { type UserInfo, userMay, userOf } from "../api/rbac.js";
import type { KubeClient } from "../kube/client.js";
import { isTransient } from "../kube/errors.js";
import { digest } from "../support/json.js";

/** The HTTP status that a scrape with this bearer token has earned. */
export type ScrapeCheck = (token: string | undefined) => Promise<200 | 401 | 403>;

export const METRICS_PATH = "/metrics";
const TRUSTED_MS = 60_000;
/** Metrics matter most while the API server is away, so its last yes then holds for longer. */
const TRUSTED_IN_OUTAGE_MS = 60 * 60_000;

/** Admits whoever the API server knows, and allows to `get` the path /metrics. */
export function scrapeCheck(client: KubeClient): ScrapeCheck {
  const allowedAt = new Map<string, number>();
  const judge = async (user: UserInfo | undefined): ReturnType<ScrapeCheck> => {
    if (!user) return 401;
    return (await userMay(client, user, { verb: "get", path: METRICS_PATH })) ? 200 : 403;
  };
  return async (token) => {
    if (!token) return 401;
    const now = performance.now();
    for (const [known, at] of allowedAt) if (now - at > TRUSTED_IN_OUTAGE_MS) allowedAt.delete(known);
    const key = digest(token, 64);
    if (now - (allowedAt.get(key) ?? Number.NEGATIVE_INFINITY) < TRUSTED_MS) return 200;
    try {
      const status = await judge(await userOf(client, token));
      if (status === 200) allowedAt.set(key, now);
      else allowedAt.delete(key);
      return status;
    } catch (error) {
      if (isTransient(error) && allowedAt.has(key)) return 200;
      throw error;
    }
  };
}
