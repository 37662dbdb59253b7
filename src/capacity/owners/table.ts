import type { OwnerKind } from "./owner.js";
import { requestOwners } from "./provisioning-request.js";
import { workloadOwners } from "./workload.js";
import { wrapperOwners } from "./wrapper.js";

export const OWNER_KINDS: readonly OwnerKind[] = [wrapperOwners, workloadOwners, requestOwners];
