import { randomUUID } from "node:crypto";
import type { CustomResourceDefinition } from "../../api/crd.js";
import { ClusterVersions, Infrastructures } from "../../api/openshift.js";
import { looseCrd } from "../crds.js";
import { isOpenShift, type StandIn, type StandInEnvironment } from "./stand-in.js";

export const INFRASTRUCTURE_NAME = "sandbox";
export const REGION = "us-east-1";

/** Stands in for the objects by which OpenShift describes itself. */
export class ClusterConfig implements StandIn {
  readonly clusterId = randomUUID();
  readonly crds: CustomResourceDefinition[];
  readonly #environment: StandInEnvironment;

  constructor(environment: StandInEnvironment) {
    this.#environment = environment;
    this.crds = isOpenShift(environment.platform) ? [looseCrd(ClusterVersions), looseCrd(Infrastructures)] : [];
  }

  async start(): Promise<void> {
    const { platform, plane } = this.#environment;
    if (!isOpenShift(platform)) return;
    await plane.admin.create(ClusterVersions, { metadata: { name: "version" }, spec: { clusterID: this.clusterId } });
    const spec = { platformSpec: { type: "AWS" } };
    const infrastructure = await plane.admin.create(Infrastructures, { metadata: { name: "cluster" }, spec });
    const status = {
      infrastructureName: INFRASTRUCTURE_NAME,
      controlPlaneTopology: platform === "hypershift" ? "External" : "HighlyAvailable",
      platformStatus: { type: "AWS", aws: { region: REGION } },
    };
    await plane.admin.patch(Infrastructures, infrastructure, { status }, { subresource: "status" });
  }
}
