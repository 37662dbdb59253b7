import { InvalidInputError } from "../support/errors.js";

/** An amount of a resource, such as `500m`, `8Gi` or 2. */
export type Quantity = string | number;

const QUANTITY = /^([+-]?(?:\d+(?:\.\d*)?|\.\d+))(?:([KMGTPE])i|([numkMGTPE])|[eE]([+-]?\d+))?$/;
const BINARY = "KMGTPE";
const DECIMAL = "num kMGTPE";

/** The amount in base units (cores, bytes), or undefined if it is not a quantity. */
export function tryParseQuantity(quantity: Quantity): number | undefined {
  return scaled(quantity, 0);
}

/** The amount in base units. The error names `field`. */
export function parseQuantity(quantity: Quantity, field = "quantity"): number {
  return scaled(quantity, 0) ?? refuse(quantity, field);
}

/** The amount in whole thousandths, rounded up as the scheduler does. Sums of these are exact. */
export function parseMilli(quantity: Quantity, field = "quantity"): number {
  return Math.ceil(scaled(quantity, 3) ?? refuse(quantity, field));
}

function scaled(quantity: Quantity, extraExponent: number): number | undefined {
  const match = QUANTITY.exec(String(quantity).trim());
  if (!match) return undefined;
  const [, digits, binary, decimal, exponent = "0"] = match;
  const power = decimal ? (DECIMAL.indexOf(decimal) - 3) * 3 : Number(exponent);
  // Shifting the exponent in the text avoids the error of multiplying: 1.1 * 1000 is not 1100.
  const amount = Number(`${digits}e${power + extraExponent}`) * (binary ? 1024 ** (BINARY.indexOf(binary) + 1) : 1);
  return Number.isFinite(amount) ? amount : undefined;
}

function refuse(quantity: Quantity, field: string): never {
  throw new InvalidInputError(`${field}: ${JSON.stringify(quantity)} is not a quantity such as 2, 500m or 8Gi`);
}

/** The shortest exact spelling of an amount in base units, to a thousandth. */
export function formatQuantity(amount: number): string {
  if (!Number.isInteger(amount)) return `${Math.round(amount * 1000)}m`;
  const units = [...BINARY].flatMap((letter, index) => [
    { suffix: `${letter}i`, size: 1024 ** (index + 1) },
    { suffix: letter === "K" ? "k" : letter, size: 1000 ** (index + 1) },
  ]);
  return units
    .filter(({ size }) => amount !== 0 && amount % size === 0)
    .map(({ suffix, size }) => `${amount / size}${suffix}`)
    .reduce((best, next) => (next.length <= best.length ? next : best), String(amount));
}
