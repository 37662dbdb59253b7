import type { KubeClient } from "../../../kube/client.js";
import type { Context } from "../../../runtime/index.js";
import type { Claim, Fleet, Goal } from "../backend.js";
import type { Dialect } from "./dialect.js";
import { resizeCopy } from "./duplicate.js";
import type { SetAccess } from "./machines.js";
import { resizeShare } from "./reuse.js";

/** Resizes a claim by its strategy. `client` is for the cluster that holds the sets. */
export function setResizer(
  dialect: Dialect,
): (claim: Claim, goal: Goal, context: Context, client?: KubeClient) => Promise<Fleet> {
  const turns = new Map<string, Promise<unknown>>();
  return (claim, goal, { client: local, events }, client = local) => {
    const access: SetAccess = {
      dialect,
      client,
      local,
      warn: (reason, message) => events.warning(claim, reason, message),
    };
    if (claim.spec.strategy !== "reuse") return resizeCopy(access, claim, goal);
    // Claims that share a set are resized one at a time, or each would mistake the other's new Machine for its own.
    const work = (): Promise<Fleet> => resizeShare(access, claim, goal);
    const turn = (turns.get(claim.spec.offer.source) ?? Promise.resolve()).then(work, work);
    turns.set(claim.spec.offer.source, turn);
    return turn;
  };
}
