// Prices have no currency: they are in whichever one the admin states them, and the shipped ones are US dollars.

/** Two decimals, or as many as it takes to show that a small amount is not zero. */
export function formatMoney(amount: number | null | undefined): string {
  if (amount === null || amount === undefined) return "unknown";
  return amount > 0 && amount < 0.1 ? String(Number(amount.toPrecision(2))) : amount.toFixed(2);
}

export function formatPrice(perHour: number | null | undefined): string {
  return perHour === null || perHour === undefined ? "an unknown price" : `${formatMoney(perHour)} an hour`;
}
