// The price of a workload's machines, as the parts that start workloads get it from capacity.

export type Market = "on-demand" | "spot";
/** `capacity.prices`, an annotation on the machines' source, or the list prices that ship with Slipway. */
export type PriceOrigin = "settings" | "annotation" | "list";

/** Machines of one offer in a quote. */
export interface QuotedMachines {
  readonly type: string;
  readonly zone: string | null;
  readonly market: Market;
  readonly count: number;
  /** Of one machine. Null if it is not known. */
  readonly pricePerHour: number | null;
  readonly priceOrigin: PriceOrigin | null;
}

/** What would be bought for a workload now. */
export interface Quote {
  readonly machines: readonly QuotedMachines[];
  /** Of all of them. Null if any price is not known, or if nothing would be bought. */
  readonly pricePerHour: number | null;
  /** Why nothing would be bought. */
  readonly refusal?: { readonly reason: string; readonly message: string } | undefined;
}
