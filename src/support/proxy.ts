// The proxy variables, read as Go programs such as kubectl read them.
import { BlockList, isIP } from "node:net";
import { InvalidInputError } from "./errors.js";

/** The proxy for this URL, if there is one. Callers decide for themselves whether loopback may use it. */
export function proxyFor(url: URL, env: NodeJS.ProcessEnv = process.env): string | undefined {
  const read = (name: string): string => env[name] || env[name.toLowerCase()] || "";
  const variable = url.protocol === "https:" ? "HTTPS_PROXY" : "HTTP_PROXY";
  const given = read(variable);
  const exceptions = read("NO_PROXY")
    .toLowerCase()
    .split(/[\s,]+/);
  if (!given || exceptions.some((entry) => entry && covers(entry, url))) return undefined;
  const proxy = given.includes("://") ? given : `http://${given}`;
  // The value is not quoted, because it may hold a password.
  if (!URL.canParse(proxy)) throw new InvalidInputError(`${variable} is not a URL`);
  return proxy;
}

function covers(entry: string, { hostname, port, protocol }: URL): boolean {
  if (entry === "*") return true;
  const host = hostname.replace(/^\[|\]$/g, "");
  const [, network, bits] = /^(.+)\/(\d+)$/.exec(entry) ?? [];
  if (network) return isWithin(host, network, Number(bits));
  if (isIP(entry)) return isWithin(host, entry);
  const [, name = "", onlyPort] = /^\[?(.*?)\]?(?::(\d+))?$/.exec(entry) ?? [];
  if (onlyPort && onlyPort !== (port || (protocol === "https:" ? "443" : "80"))) return false;
  if (isIP(name) || isIP(host)) return isWithin(host, name);
  // "example.com" covers itself and its subdomains, and ".example.com" only the subdomains.
  const suffix = name.replace(/^\*\./, ".");
  return suffix.startsWith(".") ? host.endsWith(suffix) : host === suffix || host.endsWith(`.${suffix}`);
}

function isWithin(address: string, network: string, bits?: number): boolean {
  const version = isIP(network);
  const [family, width] = version === 6 ? (["ipv6", 128] as const) : (["ipv4", 32] as const);
  if (!version || isIP(address) !== version || (bits ?? 0) > width) return false;
  const range = new BlockList();
  range.addSubnet(network, bits ?? width, family);
  return range.check(address, family);
}
