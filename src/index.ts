// Whatever is exported here keeps working in every later release, so export little.
export { ApiError, ConnectionError, MissingApiError } from "./kube/errors.js";
export type { ConnectionOptions } from "./kube/kubeconfig.js";
export { connect, type Slipway } from "./sdk.js";
export { InvalidInputError, SlipwayError, TimeoutError } from "./support/errors.js";
