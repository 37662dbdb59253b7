import { digest } from "../support/json.js";

export function isDnsLabel(name: string): boolean {
  return name.length <= 63 && /^[a-z0-9]([-a-z0-9]*[a-z0-9])?$/.test(name);
}

export function isDnsSubdomain(name: string): boolean {
  return name.length <= 253 && name.split(".").every((label) => /^[a-z0-9]([-a-z0-9]*[a-z0-9])?$/.test(label));
}

export function isLabelValue(value: string): boolean {
  return value.length <= 63 && /^([A-Za-z0-9]([-\w.]*[A-Za-z0-9])?)?$/.test(value);
}

export function isLabelKey(key: string): boolean {
  const slash = key.indexOf("/");
  const name = key.slice(slash + 1);
  return name !== "" && isLabelValue(name) && (slash < 0 || isDnsSubdomain(key.slice(0, slash)));
}

/** `name` if it fits; else its start and a hash of the whole, so that long names stay distinct. */
export function fitName(name: string, maxLength = 63): string {
  if (name.length <= maxLength) return name;
  const start = name.slice(0, Math.max(0, maxLength - 9)).replace(/[-._]+$/, "");
  return start ? `${start}-${digest(name, 8)}` : digest(name, maxLength);
}
