import type { Context, PartEnvironment } from "../../runtime/index.js";
import { SlipwayError } from "../../support/errors.js";
import { valueAt } from "../../support/json.js";
import type { CapacitySettings } from "../settings.js";
import { switchedOn } from "../switches.js";
import type { Backend, BackendDefinition, Claim, Source } from "./backend.js";
import { BACKENDS } from "./registry.js";

export interface Catalog {
  /** The backends that the cluster has and the settings allow. */
  readonly present: readonly Backend[];
  readonly sources: readonly Source[];
  /** The errors of the backends that could not be asked. */
  readonly errors: readonly unknown[];
}

/** The running backends of one operator process. */
export class Backends {
  /** Emits `sources` when a backend's sources have changed where no view shows it. */
  readonly changes = new EventTarget();
  /** The backends that were enabled when the process started. */
  readonly definitions: readonly BackendDefinition[];
  readonly #settings: () => CapacitySettings;
  readonly #running: ReadonlyMap<BackendDefinition, Backend>;

  constructor({ namespace, settings }: PartEnvironment<CapacitySettings>) {
    this.#settings = settings;
    const sourcesChanged = (): void => void this.changes.dispatchEvent(new Event("sources"));
    this.definitions = switchedOn(BACKENDS, settings());
    this.#running = new Map(
      this.definitions.map((definition) => {
        const own = (): unknown => definition.settings && valueAt(settings(), [definition.settings.key]);
        return [definition, definition.create({ namespace, settings: own, sourcesChanged })];
      }),
    );
  }

  /** The backend that a claim was bought from. It stays in charge of the claim even if the settings change. */
  of({ spec }: Claim): Backend {
    const [, backend] = [...this.#running].find(([{ types }]) => types.includes(spec.backend.type)) ?? [];
    if (backend) return backend;
    const off = BACKENDS.find(({ types }) => types.includes(spec.backend.type))?.switch;
    if (off) throw new SlipwayError(`these machines cannot be managed while capacity.${off} is false`);
    throw new SlipwayError(`this release has no backend of the type ${spec.backend.type}`);
  }

  async catalog(context: Context): Promise<Catalog> {
    const chosen = this.#settings().backend;
    const catalog = { present: [] as Backend[], sources: [] as Source[], errors: [] as unknown[] };
    const superseded = new Set<string | undefined>();
    for (const [{ name, supersedes }, backend] of this.#running) {
      if ((chosen !== "auto" && chosen !== name) || superseded.has(name)) continue;
      try {
        const sources = await backend.sources(context, { required: chosen === name });
        if (!sources) continue;
        catalog.present.push(backend);
        catalog.sources.push(...sources);
      } catch (error) {
        context.signal.throwIfAborted();
        catalog.errors.push(error);
      }
      superseded.add(supersedes);
    }
    return catalog;
  }

  async listen(context: Context): Promise<void> {
    await Promise.all([...this.#running.values()].map((backend) => backend.listen?.(context)));
  }
}
