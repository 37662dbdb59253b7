import { createServer, request as forward } from "node:http";
import { pipeline } from "node:stream";
import { LOOPBACK } from "../../../src/sandbox/ports.js";
import { resolveService } from "../../../src/sandbox/stand-ins/kuberay/service-names.js";
import { listen, shutDown } from "../../../src/support/server.js";
import type { Peer } from "./peer.js";

/** KubeRay's `ray-operator`, 1.5.1 or later. The kubelets' stand-in runs its pods. */
export const KUBERAY: Peer = {
  variable: "SLIPWAY_KUBERAY",
  replaces: "kuberay",
  async prepare({ standIns: { network } }, { probeAddress }) {
    // KubeRay calls a head's dashboard by its Service's name, which only this proxy can resolve.
    const proxy = createServer(async (request, response) => {
      const { host, pathname, search } = new URL(request.url as string);
      const local = await resolveService(network, host).catch(() => undefined);
      if (!local) return void response.writeHead(502).end();
      const { method, headers } = request;
      const upstream = forward(`http://${local}${pathname}${search}`, { method, headers, agent: false }, (reply) => {
        pipeline(reply, response.writeHead(reply.statusCode as number, reply.headers), () => {});
      });
      request.pipe(upstream).on("error", () => response.destroy());
    });
    const port = await listen(proxy, { host: LOOPBACK, port: 0 }, "KubeRay's proxy");
    return {
      args: ["--metrics-addr=0", `--health-probe-bind-address=${probeAddress}`, "--enable-leader-election=false"],
      env: { HTTP_PROXY: `http://${LOOPBACK}:${port}` },
      stopped: () => shutDown(proxy),
    };
  },
};

/** A release before 1.5.1, which knows no token auth. */
export const KUBERAY_OLD: Peer = { ...KUBERAY, variable: "SLIPWAY_KUBERAY_OLD" };
