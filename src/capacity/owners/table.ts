import type { OwnerKind } from "./owner.js";
import { workloadOwners } from "./workload.js";
import { wrapperOwners } from "./wrapper.js";

export const OWNER_KINDS: readonly OwnerKind[] = [wrapperOwners, workloadOwners];
