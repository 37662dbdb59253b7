// The price of a workload's machines, as the parts that start workloads get it from capacity.

export type Market = "on-demand" | "spot";
/**
 * Where a price comes from: the setting `capacity.prices`, an annotation on the machines' source (such as a
 * MachineSet), or the list prices that ship with Slipway.
 */
export type PriceOrigin = "settings" | "annotation" | "list";

/** One line of a quote: the machines that share a type, a zone and a market. */
export interface QuotedMachines {
  /** The instance type, such as `g4dn.xlarge`. */
  readonly type: string;
  /** Null if the offer names no zone. */
  readonly zone: string | null;
  readonly market: Market;
  readonly count: number;
  /** The hourly price of one machine. Null if it is not known. */
  readonly pricePerHour: number | null;
  /** Where the price comes from. Null if there is no price. */
  readonly priceOrigin: PriceOrigin | null;
}

/** The machines that would be bought for a workload now, and their price. */
export interface Quote {
  readonly machines: readonly QuotedMachines[];
  /** The hourly price of all the machines. Null if any price is not known, or if nothing would be bought. */
  readonly pricePerHour: number | null;
  /** Set if nothing would be bought: a stable code for the cause, and a sentence. */
  readonly refusal?: { readonly reason: string; readonly message: string } | undefined;
}
