import { asSuspect, confirmPredecessors, type RunningPredecessor } from "../api/predecessors.js";
import { Deployments } from "../api/workloads.js";
import type { PredecessorWatch } from "../runtime/controller/types.js";
import { type Controller, defineLoop, type Part, type Result, requeueAfter, view } from "../runtime/index.js";
import { sameJson, valueAt } from "../support/json.js";
import type { Settings } from "./settings.js";

const Suspects = view(Deployments, { pageSize: 100, keep: asSuspect });
/** How often to ask again about the rights of a suspected predecessor, since those cannot be watched. */
const RECHECK_MS = 5000;

/** Knows which parts have a predecessor that still runs. */
export class Predecessors {
  readonly #settings: () => Settings;
  readonly #listeners = new Set<() => void>();
  #running: readonly RunningPredecessor[] | undefined;

  constructor(settings: () => Settings) {
    this.#settings = settings;
  }

  of({ name, besidePredecessor = false }: Part): PredecessorWatch {
    return {
      beside: besidePredecessor,
      current: () => this.#running && { deployment: this.#running.find(({ part }) => part === name)?.deployment },
      onChange: (listener) => {
        this.#listeners.add(listener);
        return () => this.#listeners.delete(listener);
      },
    };
  }

  controller(): Controller {
    const isTrusted = (part: string, namespace: string): boolean => {
      const listed = valueAt(this.#settings().ofPart, [part, "predecessorNamespaces"]);
      return Array.isArray(listed) && listed.includes(namespace);
    };
    return defineLoop({
      name: "predecessors",
      watches: [Suspects],
      run: async ({ cache, client }): Promise<Result> => {
        const suspects = cache.list(Suspects);
        const running = await confirmPredecessors(client, suspects, isTrusted);
        if (!sameJson(running, this.#running)) {
          this.#running = running;
          for (const listener of this.#listeners) listener();
        }
        return suspects.length > 0 ? requeueAfter(RECHECK_MS) : undefined;
      },
    });
  }
}
