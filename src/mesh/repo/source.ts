import { fileURLToPath } from "node:url";
import { InvalidInputError } from "../../support/errors.js";

/** Where a repository comes from, and the checksum that its tarball must have. */
export type Source = ({ readonly url: string } | { readonly path: string }) & { readonly sha256?: string | undefined };

/** The SHA-256 of each tarball, by the name of its repository. */
export type Checksums = Readonly<Record<string, string>>;

/** Errors never quote the URI, whose query may hold a token. */
export function parseSource(uri: string): Source {
  const [, location = "", fragment] = /^([^#]*)(?:#(.*))?$/s.exec(uri.trim()) ?? [];
  const sha256 = fragment && /^sha256=([0-9a-f]{64})$/i.exec(fragment)?.[1]?.toLowerCase();
  // A mistyped checksum is an error, so that it is not silently treated as no checksum.
  if (fragment !== undefined && !sha256) throw new InvalidInputError("may end only in #sha256= and 64 hex digits");

  if (location.startsWith("file://")) return { path: fileURLToPath(location), sha256 };
  if (location.startsWith("file:")) return { path: location.slice("file:".length), sha256 };
  const url = URL.canParse(location) ? new URL(location) : undefined;
  if (!url || !/^https?:$/.test(url.protocol)) throw new InvalidInputError("is not an https:, http: or file: URI");
  if (url.username || url.password) throw new InvalidInputError("must not hold a user name or password");
  return { url: url.href, sha256 };
}
