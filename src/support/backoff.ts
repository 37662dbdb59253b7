export interface BackoffPolicy {
  readonly firstMs: number;
  readonly maxMs: number;
}

/** The delay after `failures` failures in a row (1 or more): doubling, capped. */
export function backoffDelay({ firstMs, maxMs }: BackoffPolicy, failures: number): number {
  return Math.min(maxMs, firstMs * 2 ** (failures - 1));
}

/** Between `ms` and twice that, so that clients that failed together do not return together. */
export function jitter(ms: number): number {
  return ms * (1 + Math.random());
}

/** Reads a Retry-After header: seconds or an HTTP date. */
export function retryAfterMs(header: string | undefined, now: number = Date.now()): number | undefined {
  if (!header) return undefined;
  const ms = /^\d+$/.test(header) ? Number(header) * 1000 : Date.parse(header) - now;
  return Number.isNaN(ms) ? undefined : Math.max(0, ms);
}
