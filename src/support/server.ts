import { once } from "node:events";
import type { Server as HttpServer } from "node:http";
import type { AddressInfo, Server } from "node:net";
import { codeOf, messageOf, SlipwayError } from "./errors.js";

export interface ListenAddress {
  /** Default: every interface. */
  readonly host?: string | undefined;
  /** 0 picks a free one. */
  readonly port: number;
}

/** Starts a server and returns its port. `what` names it in the error. */
export async function listen(server: Server, address: ListenAddress, what: string): Promise<number> {
  try {
    await once(server.listen(address), "listening");
  } catch (cause) {
    const reason = codeOf(cause) === "EADDRINUSE" ? "the port is in use" : messageOf(cause);
    throw new SlipwayError(`cannot serve ${what} on ${address.host ?? ""}:${address.port}: ${reason}`, { cause });
  }
  return (server.address() as AddressInfo).port;
}

/** Stops accepting, lets requests in flight finish for `graceMs`, then cuts the rest. */
export async function shutDown(server: Pick<HttpServer, "close" | "closeAllConnections">, graceMs = 0): Promise<void> {
  const timer = setTimeout(() => server.closeAllConnections(), graceMs);
  await new Promise((resolve) => server.close(resolve));
  clearTimeout(timer);
}
