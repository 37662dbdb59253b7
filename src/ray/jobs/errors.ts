import { SlipwayError } from "../../support/errors.js";

/** A Ray dashboard refused a call, or could not be reached. */
export class DashboardError extends SlipwayError {
  override name = "DashboardError";
  /** The HTTP status; undefined if no reply came. */
  readonly status: number | undefined;

  constructor(message: string, options: { status?: number; hint?: string; cause?: unknown } = {}) {
    super(message, options);
    this.status = options.status;
  }
}

/** Whether the dashboard is unreachable for now, so that a retry may help. An untrusted certificate is no outage. */
export function isOutage(error: unknown): boolean {
  if (!(error instanceof DashboardError)) return false;
  return error.status === undefined ? !isUntrusted(error.cause) : [502, 503, 504].includes(error.status);
}

export function isUntrusted(cause: unknown): boolean {
  return cause instanceof Error && "code" in cause && /CERT|SIGNATURE/.test(String(cause.code));
}
