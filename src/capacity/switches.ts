// Settings that turn a backend or a kind of owner off. It then has no rights, and nothing of it is watched.
import { looseBoolean } from "../support/schema.js";

export const switches = {
  karpenter: looseBoolean().default(true),
  autoscaler: looseBoolean().default(true),
  provisioningRequests: looseBoolean().default(true),
};

export type Switch = keyof typeof switches;

export function switchedOn<Row extends { readonly switch?: Switch }>(
  rows: readonly Row[],
  settings: Readonly<Record<Switch, boolean>>,
): Row[] {
  return rows.filter((row) => row.switch === undefined || settings[row.switch]);
}
