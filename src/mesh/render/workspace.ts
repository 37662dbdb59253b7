import { mkdir, mkdtemp, realpath, rm } from "node:fs/promises";
import { join } from "node:path";
import pLimit from "p-limit";
import type { Manifest } from "../../kube/objects.js";
import { sum } from "../../support/collections.js";
import { digest } from "../../support/json.js";
import { during, Failure } from "../outcomes.js";
import { type Checkout, fetchRepo } from "../repo/fetch.js";
import type { Checksums } from "../repo/source.js";
import type { MeshSettings } from "../settings.js";
import type { Definition, Repo } from "../spec.js";
import { renderApplication } from "./application.js";

/** The most objects in one KfDef, since their inventory must fit in a ConfigMap. */
const MAX_OBJECTS = 5000;
const builds = pLimit(4);

export interface RenderedApplication {
  readonly name: string;
  readonly objects: readonly Manifest[];
}

export interface Rendering {
  readonly applications: readonly RenderedApplication[];
  readonly repos: ReadonlyArray<{ name: string; localPath: string }>;
  readonly checksums: Checksums;
}

export interface RenderOptions {
  readonly settings: MeshSettings;
  readonly signal: AbortSignal;
  /** What an earlier fetch found. A repository that has changed since is refused. */
  readonly checksums?: Checksums;
  readonly onStep?: (verb: "fetch" | "render", subject: string) => void;
}

/** A directory in which one KfDef is rendered, one call at a time. It keeps the repositories of the last call. */
export class Workspace {
  readonly #checkouts = new Map<string, Checkout>();
  #directory: string | undefined;

  async render(definition: Definition, options: RenderOptions): Promise<Rendering> {
    const { settings, signal, onStep, checksums: earlier } = options;
    const keyOf = ({ source }: Repo): string => digest([source, definition.version, settings.localRoot]);
    const needed = definition.applications.map(({ repo }) => keyOf(repo));
    await this.#discard((key) => !needed.includes(key));

    const repos = new Map<string, string>();
    const checksums = new Map<string, string>();
    const applications: RenderedApplication[] = [];
    for (const application of definition.applications) {
      const { name, repo } = application;
      const { root, scratch } = await during(`repo ${repo.name}`, "RepoFetchFailed", async () => {
        const parent = await this.#open(settings);
        const kept = this.#checkouts.get(keyOf(repo));
        if (!kept) onStep?.("fetch", `repo ${repo.name}`);
        const checkout = kept ?? (await fetchRepo(repo.source, parent, settings, signal));
        this.#checkouts.set(keyOf(repo), checkout);
        if (checkout.sha256) checksums.set(repo.name, requireUnchanged(checkout.sha256, earlier, repo));
        return { root: checkout.root, scratch: parent };
      });
      repos.set(repo.name, root);

      onStep?.("render", `application ${name}`);
      const objects = await during(`application ${name}`, "RenderFailed", () =>
        builds(() => renderApplication(definition, application, { root, scratch, settings, signal })),
      );
      applications.push({ name, objects });
      if (sum(applications.map((rendered) => rendered.objects.length)) > MAX_OBJECTS) {
        throw new Failure("RenderFailed", `application ${name}: the KfDef passes the limit of ${MAX_OBJECTS} objects`);
      }
    }
    return {
      applications: lastWins(applications),
      repos: [...repos].map(([name, localPath]) => ({ name, localPath })),
      checksums: Object.fromEntries(checksums),
    };
  }

  /** Removes all its files. A later call fetches again. */
  async clear(): Promise<void> {
    this.#checkouts.clear();
    if (this.#directory) await rm(this.#directory, { recursive: true, force: true });
    this.#directory = undefined;
  }

  async #open({ workDirectory }: MeshSettings): Promise<string> {
    await mkdir(workDirectory, { recursive: true });
    this.#directory ??= await realpath(await mkdtemp(join(workDirectory, "slipway-mesh-")));
    return this.#directory;
  }

  async #discard(isStale: (key: string) => boolean): Promise<void> {
    for (const [key, checkout] of this.#checkouts) {
      if (isStale(key) && this.#checkouts.delete(key)) await checkout.discard();
    }
  }
}

function requireUnchanged(sha256: string, earlier: Checksums = {}, { name }: Repo): string {
  if (!Object.hasOwn(earlier, name) || earlier[name] === sha256) return sha256;
  const change = `its SHA-256 was ${earlier[name]} at the first fetch, and is now ${sha256}`;
  throw new Failure("RepoFetchFailed", `${change}. To apply the new content, change spec.version`);
}

/** An object that several applications render is applied once, in its first place and its last form. */
function lastWins(applications: readonly RenderedApplication[]): RenderedApplication[] {
  const identity = ({ apiVersion, kind, metadata }: Manifest): string =>
    JSON.stringify([apiVersion.replace(/\/?[^/]*$/, ""), kind, metadata.namespace, metadata.name]);
  const last = new Map(applications.flatMap(({ objects }) => objects.map((object) => [identity(object), object])));
  return applications.map(({ name, objects }) => ({
    name,
    objects: objects.flatMap((object) => {
      const form = last.get(identity(object));
      last.delete(identity(object));
      return form ?? [];
    }),
  }));
}
