export interface Finding {
  /** Stable, such as `operator` or `part/ray`. */
  readonly check: string;
  /** `unknown` means that the caller may not read what the check needs. Only `failure` fails the command. */
  readonly status: "ok" | "warning" | "failure" | "unknown";
  readonly message: string;
  /** Present unless all is well. */
  readonly remedy?: string;
}

export function ok(check: string, message: string): Finding {
  return { check, status: "ok", message };
}

export function warning(check: string, message: string, remedy: string): Finding {
  return { check, status: "warning", message, remedy };
}

export function failure(check: string, message: string, remedy: string): Finding {
  return { check, status: "failure", message, remedy };
}

export function hidden(check: string, what: string): Finding {
  return { check, status: "unknown", message: `you may not ${what}`, remedy: "Ask an admin to run `slipway doctor`." };
}
