import { ClusterConfig } from "./cluster-config.js";
import { Kubelets } from "./kubelets.js";
import { MachineCloud } from "./machine-cloud.js";
import type { StandInEnvironment } from "./stand-in.js";

/** Every stand-in, in the order in which they start. To add one, add it here and below. */
export type StandIns = {
  readonly config: ClusterConfig;
  readonly kubelets: Kubelets;
  readonly cloud: MachineCloud;
};

export function createStandIns(environment: StandInEnvironment): StandIns {
  const kubelets = new Kubelets(environment);
  return {
    config: new ClusterConfig(environment),
    kubelets,
    cloud: new MachineCloud(environment, kubelets),
  };
}
