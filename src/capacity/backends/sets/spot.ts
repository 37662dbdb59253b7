import type { JsonObject } from "../../../support/json.js";

/** Whether a provider's description of a machine asks for spot capacity. Both APIs use the clouds' own field names. */
export function isSpot({
  spotMarketOptions,
  marketType,
  spotVMOptions,
  preemptible,
  provisioningModel,
}: JsonObject): boolean {
  return (
    Boolean(spotMarketOptions ?? spotVMOptions) ||
    marketType === "Spot" ||
    preemptible === true ||
    provisioningModel === "Spot"
  );
}
