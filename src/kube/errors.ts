import { codeOf, messageOf, SlipwayError } from "../support/errors.js";
import { isRecord } from "../support/json.js";

/**
 * The Kubernetes API server answered with a failure.
 *
 * @example
 * try {
 *   await slipway.ray.up({ name: "demo" });
 * } catch (error) {
 *   if (!(error instanceof ApiError && error.reason === "AlreadyExists")) throw error;
 * }
 */
export class ApiError extends SlipwayError {
  override name = "ApiError";
  /** The HTTP status. */
  readonly status: number;
  /** Kubernetes' own word for it, such as `AlreadyExists`; empty if it gave none. */
  readonly reason: string;

  constructor(status: number, reason: string, message: string, hint?: string) {
    super(message, { hint });
    this.status = status;
    this.reason = reason;
  }
}

/** The API server could not be reached, or the connection broke. A write may or may not have happened. */
export class ConnectionError extends SlipwayError {
  override name = "ConnectionError";
}

/** The cluster does not serve a kind of object that the call needs, usually because its CRD is not installed. */
export class MissingApiError extends ApiError {
  override name = "MissingApiError";

  constructor(api: string) {
    super(
      404,
      "NotFound",
      `the cluster does not serve ${api}`,
      "Ask an administrator to install its CRD and operator.",
    );
  }
}

/** Builds the error for a reply. `body` is a Status object, or text from a proxy on the way. */
export function apiErrorFrom(status: number, body: unknown): ApiError {
  const { reason, message } = isRecord(body) ? body : { reason: "", message: String(body).trim().slice(0, 200) };
  if (status === 401) {
    return new ApiError(
      401,
      "Unauthorized",
      "the API server refused your credentials",
      "Log in again, or check the kubeconfig.",
    );
  }
  const text = isRecord(body) && message ? String(message) : `the API server answered ${status} ${message ?? ""}`;
  return new ApiError(status, String(reason ?? ""), text.trim());
}

/** For a cache that is found to be behind. Like any conflict, it is retried quietly. */
export function staleCacheError(what: string): ApiError {
  return new ApiError(409, "Conflict", `the cache of ${what} is behind`);
}

export function connectionErrorFrom(server: string, cause: unknown): ConnectionError {
  const hint = /CERT|SIGNATURE|TLS|SSL/.test(codeOf(cause) ?? "")
    ? "Check the certificate authority in the kubeconfig."
    : "Check that the cluster is running and that the kubeconfig names the right one.";
  return new ConnectionError(`cannot reach the API server at ${server}: ${messageOf(cause)}`, { hint, cause });
}

function hasStatus(error: unknown, ...statuses: number[]): boolean {
  return error instanceof ApiError && statuses.includes(error.status);
}

export const isNotFound = (error: unknown): boolean => hasStatus(error, 404);
export const isForbidden = (error: unknown): boolean => hasStatus(error, 403);
export const isExpired = (error: unknown): boolean => hasStatus(error, 410);
export const isAlreadyExists = (error: unknown): boolean =>
  error instanceof ApiError && error.reason === "AlreadyExists";
/** The object changed since it was read. */
export const isConflict = (error: unknown): boolean => hasStatus(error, 409) && !isAlreadyExists(error);

/** The namespace is being deleted, and takes no new objects. */
export const isNamespaceTerminating = (error: unknown): boolean =>
  hasStatus(error, 403) && messageOf(error).endsWith("because it is being terminated");

/** Whether the same request may succeed later with nothing changed. */
export function isTransient(error: unknown): boolean {
  if (error instanceof ApiError) return error.status >= 500 || hasStatus(error, 408, 429) || isConflict(error);
  return error instanceof ConnectionError;
}

/** For optional look-ups: undefined if the thing is absent or the caller may not see it. */
export async function ifVisible<T>(request: Promise<T>): Promise<T | undefined> {
  try {
    return await request;
  } catch (error) {
    if (hasStatus(error, 403, 404)) return undefined;
    throw error;
  }
}

/** Validation, a webhook or a quota has refused the write, and would refuse it again. */
export function isRefusal(error: unknown): error is ApiError {
  return error instanceof ApiError && [400, 403, 422].includes(error.status);
}
