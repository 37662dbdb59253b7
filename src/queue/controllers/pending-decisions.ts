import type { Cause, Placement } from "../../api/reasons.js";
import { keyOf } from "../../kube/objects.js";
import type { Amounts } from "../../placement/amounts.js";
import type { Context } from "../../runtime/index.js";
import { whenAborted } from "../../support/async.js";
import type { Wrapper } from "./views.js";

export type Verdict =
  | { readonly action: "dispatch"; readonly placement: Placement; readonly avoid: readonly string[] }
  | { readonly action: "wait" | "fail"; readonly cause: Cause };

export type Decision = Verdict & {
  /** Identifies the wrapper and the version of it that the decision is about. See `subjectOf`. */
  readonly subject: string;
  readonly priority: number;
  readonly total: Amounts;
};

/** Changes when the wrapper is replaced, edited or requeued, which makes earlier decisions about it void. */
export function subjectOf({ metadata, status }: Wrapper): string {
  return `${metadata.uid}/${metadata.generation}/${status?.numberOfRequeueings ?? 0}`;
}

/**
 * Carries decisions from the one loop that makes them to the workers that write them. Only a written decision has any
 * effect, so one that a crash loses is simply made again. Reasons for waiting have their own workers, so that thousands
 * of them never hold up a dispatch.
 */
export class PendingDecisions {
  readonly #byKey = new Map<string, Decision>();
  readonly #writers = new Map<"dispatch" | "reasons", Context>();

  /** Returns a controller's `background` task, which enqueues the decisions of this role while the controller runs. */
  writer(role: "dispatch" | "reasons"): (context: Context) => Promise<void> {
    return async (context) => {
      this.#writers.set(role, context);
      await whenAborted(context.signal);
      if (this.#writers.get(role) === context) this.#writers.delete(role);
    };
  }

  get(wrapper: Wrapper): Decision | undefined {
    return this.about(keyOf(wrapper), subjectOf(wrapper));
  }

  about(key: string, subject: string): Decision | undefined {
    const decision = this.#byKey.get(key);
    return decision?.subject === subject ? decision : undefined;
  }

  set(key: string, decision: Decision): void {
    this.#byKey.set(key, decision);
    this.#writers.get(decision.action === "dispatch" ? "dispatch" : "reasons")?.enqueue(key);
  }

  forget(key: string): void {
    this.#byKey.delete(key);
  }
}
