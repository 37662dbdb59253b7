// Says what machines a workload will get, and their price.
import { type Command, Option } from "commander";
import { MARKETS } from "../api/appwrapper.js";
import type { Quote, QuotedMachines } from "../api/quote.js";
import { LIST_PRICE_DATE } from "../capacity/offers/known-types.js";
import type { Manifest } from "../kube/objects.js";
import { formatMoney, formatPrice } from "../support/money.js";
import { withCluster } from "./connection.js";
import { note, printable } from "./terminal.js";

const REACH_MS = 5000;

export const PRICE_ORIGINS: Readonly<Record<NonNullable<QuotedMachines["priceOrigin"]>, string>> = {
  settings: "settings",
  annotation: "annotation",
  list: `list of ${LIST_PRICE_DATE}`,
};

export function marketOption(): Option {
  return new Option("--market <market>", "where to buy machines (default: the namespace's, else on-demand)").choices(
    MARKETS,
  );
}

export function describeQuote(quote: Quote | undefined): string {
  if (!quote) return "Machines: their price is unknown, because the cluster's catalog could not be read.";
  if (quote.refusal) return `Machines: none can be bought. ${quote.refusal.message}`;
  const parts = quote.machines.map(({ count, type, market, pricePerHour, priceOrigin }) => {
    const price = priceOrigin
      ? `${formatMoney(pricePerHour)} each, from the ${PRICE_ORIGINS[priceOrigin]}`
      : "price unknown";
    return `${count} ${type}${market === "spot" ? " spot" : ""} (${price})`;
  });
  return `Machines: ${parts.join(", ") || "none"}, at ${formatPrice(quote.pricePerHour)}.`;
}

export function noteQuote(quote: Quote | undefined): void {
  note(printable(describeQuote(quote)));
}

/** A dry run on the client needs no cluster, so it goes without a price if none answers. */
export function quoteIfReachable(
  manifest: Manifest,
  namespace: string | undefined,
  command: Command,
): Promise<Quote | undefined> {
  return withCluster(command, async (client) => {
    const { machinesClient } = await import("../capacity/client.js");
    return machinesClient(client).quote(manifest, { namespace, signal: AbortSignal.timeout(REACH_MS) });
  }).catch(() => undefined);
}
