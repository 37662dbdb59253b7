import { defineKind } from "../../../src/kube/kind.js";
import type { Peer } from "./peer.js";

const Dnses = defineKind("config.openshift.io/v1", "DNS", "dnses", "Cluster");

/** OpenShift's MachineSet controller. It makes and deletes Machines; the cloud's stand-in does the rest. */
export const MACHINESET: Peer = {
  variable: "SLIPWAY_MACHINESET",
  replaces: "machineset",
  async prepare({ plane }, { probeAddress }) {
    await plane.admin.apply(Dnses, { metadata: { name: "cluster" }, spec: { baseDomain: "sandbox.localhost" } });
    return { args: ["--webhook-enabled=false", "--metrics-bind-address=0", `--health-addr=${probeAddress}`] };
  },
};
