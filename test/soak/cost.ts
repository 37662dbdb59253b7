// The cost record beside the stand-in cloud's own meter.
import { expect } from "vitest";
import { readUsage } from "../../src/capacity/client/usage.js";
import { totalOf } from "../../src/capacity/usage/rows.js";
import { sum } from "../../src/support/collections.js";
import { METERED_PRICE, type SoakCluster } from "./cluster.js";

/** The record is in whole seconds, which evens out to less than 1% only over this much machine time. */
const LONG_RUN_SECONDS = 1200;
/** What a short run allows besides the rounding: a restart of the API server blurs the ends of the machines that it meets. */
const OUTAGE_SECONDS = 40;

/** Call both it and the function that it returns while no bought machine exists. */
export async function startCostCheck({ box, stock, kept }: SoakCluster) {
  const recorded = async () => {
    const rows = (await readUsage(box.admin, undefined)).filter(({ pricePerHour }) => pricePerHour === METERED_PRICE);
    return sum(rows.map(({ seconds }) => totalOf(seconds)));
  };
  const [before, earlier] = [await recorded(), box.cloud.meter().length];
  return async (): Promise<string> => {
    const launched = box.cloud.meter().slice(earlier);
    // OCM's pools run in the same cloud, under other names and with no price.
    const bought = launched.filter(({ name }) => name.startsWith(stock.type) && !kept.includes(name));
    const [record, meter] = [(await recorded()) - before, sum(bought.map(({ seconds }) => seconds))];
    const summary = `the record has ${record} s, and the cloud's meter ${Math.round(meter)} s, for ${bought.length} machines`;
    expect(bought.length, summary).toBeGreaterThan(0);
    const excused = meter < LONG_RUN_SECONDS ? bought.length + OUTAGE_SECONDS : 0;
    expect.soft(Math.abs(record - meter), summary).toBeLessThanOrEqual(0.01 * meter + excused);
    return summary;
  };
}
