import { Autoscaler } from "./autoscaler.js";
import { ClusterApi } from "./cluster-api.js";
import { ClusterConfig } from "./cluster-config.js";
import { JobRuntime } from "./job-runtime.js";
import { Karpenter } from "./karpenter.js";
import { KubeletApi } from "./kubelet-api.js";
import { Kubelets } from "./kubelets.js";
import { KubeRay } from "./kuberay/kuberay.js";
import { Kueue } from "./kueue.js";
import { MachineCloud } from "./machine-cloud.js";
import { MeshOperators } from "./mesh/mesh-operators.js";
import { ModelServing } from "./model-serving.js";
import { ModelVolumes } from "./model-volumes.js";
import { Ngc } from "./ngc.js";
import { Ocm } from "./ocm/ocm.js";
import { PodNetwork } from "./pod-network.js";
import { Router } from "./router/router.js";
import type { StandInEnvironment } from "./stand-in.js";
import { Topologies } from "./topologies.js";

/** Every stand-in, in the order in which they start. To add one, add it here and below. */
export type StandIns = {
  readonly config: ClusterConfig;
  readonly kubeletApi: KubeletApi;
  readonly kubelets: Kubelets;
  readonly cloud: MachineCloud;
  readonly clusterApi: ClusterApi;
  readonly karpenter: Karpenter;
  readonly autoscaler: Autoscaler;
  readonly ocm: Ocm;
  readonly kueue: Kueue;
  readonly network: PodNetwork;
  readonly router: Router;
  readonly kuberay: KubeRay;
  readonly topologies: Topologies;
  readonly ngc: Ngc;
  readonly serving: ModelServing;
  readonly modelVolumes: ModelVolumes;
  readonly mesh: MeshOperators;
};

export function createStandIns(environment: StandInEnvironment): StandIns {
  const config = new ClusterConfig(environment);
  const kubelets = new Kubelets(environment);
  const network = new PodNetwork(environment.plane.admin);
  kubelets.runtimes.push(new JobRuntime(environment, network));
  const cloud = new MachineCloud(environment, kubelets);
  return {
    config,
    kubeletApi: new KubeletApi(environment, kubelets, network),
    kubelets,
    cloud,
    clusterApi: new ClusterApi(environment, kubelets),
    karpenter: new Karpenter(environment, kubelets),
    autoscaler: new Autoscaler(kubelets),
    ocm: new Ocm(environment, kubelets, cloud, config.clusterId),
    kueue: new Kueue(environment),
    network,
    router: new Router(environment, network),
    kuberay: new KubeRay(environment, kubelets, network),
    topologies: new Topologies(environment),
    ngc: new Ngc(environment),
    serving: new ModelServing(environment, kubelets),
    modelVolumes: new ModelVolumes(),
    mesh: new MeshOperators(environment),
  };
}
