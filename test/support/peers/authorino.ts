import { get } from "node:http";
import { freePort, LOOPBACK } from "../../../src/sandbox/ports.js";
import type { Peer } from "./peer.js";

let checkPort: number;

/** Authorino itself. The stand-in still plays its operator. It listens on every interface. */
export const AUTHORINO: Peer = {
  variable: "SLIPWAY_AUTHORINO",
  async prepare(_sandbox, { probeAddress }) {
    if (!process.env.SLIPWAY_LOOPBACK_ONLY) throw new Error("Authorino runs only under test/peers/isolate.sh");
    checkPort = await freePort();
    const args = [
      "server",
      "--auth-config-label-selector=authorino/topic=odh",
      `--ext-auth-http-port=${checkPort}`,
      `--ext-auth-grpc-port=${await freePort()}`,
      `--oidc-http-port=${await freePort()}`,
      "--metrics-addr=0",
      `--health-probe-addr=${probeAddress}`,
    ];
    return { args };
  },
};

/** The status that Authorino gives a request with these headers. */
export function askAuthorino(headers: Record<string, string>): Promise<number> {
  return new Promise((resolve, reject) => {
    const options = { host: LOOPBACK, port: checkPort, path: "/check", headers, agent: false };
    get(options, (reply) => resolve(reply.resume().statusCode)).on("error", reject);
  });
}
