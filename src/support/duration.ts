const UNIT_MS: Readonly<Record<string, number>> = {
  ns: 1e-6,
  us: 1e-3,
  µs: 1e-3,
  μs: 1e-3,
  ms: 1,
  s: 1000,
  m: 60_000,
  h: 3_600_000,
  d: 86_400_000,
  w: 604_800_000,
};
const TERM = /(\d+(?:\.\d*)?|\.\d+)(ns|us|µs|μs|ms|s|m|h|d|w)/gy;

/** Milliseconds in a Go duration (`1m30s`, `0`), which may also use `d` and `w`. Undefined if it is not one. */
export function parseDuration(text: string): number | undefined {
  const trimmed = text.trim();
  const body = trimmed.replace(/^[+-]/, "");
  if (body === "0") return 0;
  let total = 0;
  let read = 0;
  for (const [term, amount = "", unit = ""] of body.matchAll(TERM)) {
    total += Number(amount) * (UNIT_MS[unit] ?? Number.NaN);
    read += term.length;
  }
  if (read === 0 || read < body.length || !Number.isFinite(total)) return undefined;
  return trimmed.startsWith("-") ? -total : total;
}

/** A duration for people, in its two largest units: `45s`, `3m20s`, `2d4h`. */
export function formatDuration(ms: number): string {
  const seconds = Math.max(0, Math.floor(ms / 1000));
  const units = [
    [Math.floor(seconds / 86_400), "d"],
    [Math.floor(seconds / 3600) % 24, "h"],
    [Math.floor(seconds / 60) % 60, "m"],
    [seconds % 60, "s"],
  ] as const;
  const first = units.findIndex(([amount]) => amount > 0);
  if (first < 0) return "0s";
  return units
    .slice(first, first + 2)
    .filter(([amount]) => amount > 0)
    .map(([amount, unit]) => `${amount}${unit}`)
    .join("");
}
