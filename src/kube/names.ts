import { digest } from "../support/json.js";

const LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?";

export const DNS_LABEL = /^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/;
export const DNS_SUBDOMAIN = new RegExp(`^${LABEL}(\\.${LABEL})*$`);
export const LABEL_KEY = new RegExp(`^(${LABEL}(\\.${LABEL})*/)?[A-Za-z0-9]([-\\w.]{0,61}[A-Za-z0-9])?$`);

export function isDnsLabel(name: string): boolean {
  return DNS_LABEL.test(name);
}

export function isDnsSubdomain(name: string): boolean {
  return name.length <= 253 && DNS_SUBDOMAIN.test(name);
}

export function isLabelValue(value: string): boolean {
  return value.length <= 63 && /^([A-Za-z0-9]([-\w.]*[A-Za-z0-9])?)?$/.test(value);
}

export function isLabelKey(key: string): boolean {
  return key.indexOf("/") <= 253 && key.length <= 317 && LABEL_KEY.test(key);
}

/** `name` if it fits; else its start and a hash of the whole, so that long names stay distinct. */
export function fitName(name: string, maxLength = 63): string {
  if (name.length <= maxLength) return name;
  const start = name.slice(0, Math.max(0, maxLength - 9)).replace(/[-._]+$/, "");
  return start ? `${start}-${digest(name, 8)}` : digest(name, maxLength);
}
