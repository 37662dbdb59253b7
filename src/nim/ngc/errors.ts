import { SlipwayError } from "../../support/errors.js";

/** NVIDIA says that the key is no good. Only this, and a key that is gone, removes an Account's outputs. */
export class KeyRejectedError extends SlipwayError {
  override name = "KeyRejectedError";
}

/** One model is closed to this key, by entitlement, licence or region. The key itself may be fine. */
export class ModelDeniedError extends SlipwayError {
  override name = "ModelDeniedError";
}

/** Anything else that went wrong. It proves nothing about the key. */
export class NgcUnavailableError extends SlipwayError {
  override name = "NgcUnavailableError";
  readonly retryAfterMs: number | undefined;

  constructor(message: string, retryAfterMs?: number) {
    super(message);
    this.retryAfterMs = retryAfterMs;
  }
}
