import { settingsWith } from "../settings.js";
import type { BackendDefinition } from "./backend.js";
import { clusterApi } from "./cluster-api/backend.js";
import { karpenter } from "./karpenter/backend.js";
import { machineApi } from "./machine-api/backend.js";
import { ocm } from "./ocm/backend.js";
import { provisioningRequest } from "./provisioning-request/backend.js";

/** Every backend. Where offers are equal, an earlier one's is taken. */
export const BACKENDS: readonly BackendDefinition[] = [ocm, clusterApi, machineApi, karpenter, provisioningRequest];

export const capacitySettings = settingsWith(BACKENDS);
