// Whatever is exported here keeps working in every later release, so export little.

export type { Quote, QuotedMachines } from "./api/quote.js";
export type { HeldMachines } from "./capacity/client/held.js";
export type { LimitRow } from "./capacity/client/limits.js";
export type { MachineType } from "./capacity/client/types.js";
export type { CostOptions, MachinesClient } from "./capacity/client.js";
export type { BoughtMachine } from "./capacity/fleet.js";
export type { CostRow } from "./capacity/usage/cost.js";
export { ApiError, ConnectionError, MissingApiError } from "./kube/errors.js";
export type { ConnectionOptions } from "./kube/kubeconfig.js";
export {
  checkNimKey,
  type Nim,
  type NimCache,
  type NimCacheOptions,
  type NimCheckOptions,
  type NimCheckResult,
  type NimDeployment,
  type NimDeployOptions,
  type NimModel,
  type NimProfile,
  type NimStatus,
} from "./nim/client.js";
export type { StartEstimate } from "./placement/estimate.js";
export type { QueueClient, QueueEntry } from "./queue/client.js";
export type { RayExecOptions, RayScope } from "./ray/client/call-types.js";
export { RayClusterError } from "./ray/client/errors.js";
export type { RayJobs } from "./ray/client/ray-jobs.js";
export type {
  RayAccessOptions,
  RayClusterOptions,
  RayClusterState,
  RayClusterStatus,
  RayDashboard,
  RayJobOptions,
  RayJobStatus,
  RayLaunch,
  RayLocalQueue,
  RaySize,
  RayStage,
  RayWaitOptions,
  RayWorkerGroup,
} from "./ray/client/types.js";
export type { Ray } from "./ray/client.js";
export { connectJobs } from "./ray/jobs/client.js";
export { DashboardError } from "./ray/jobs/errors.js";
export type { Job, JobStatus, JobSubmission, Jobs } from "./ray/jobs/types.js";
export type { RunLaunch, RunOptions, RunStatus, Runs } from "./run/types.js";
export { connect, type Slipway } from "./sdk.js";
export { InvalidInputError, SlipwayError, TimeoutError } from "./support/errors.js";
