import { isRecord } from "../../support/json.js";
import { NgcUnavailableError } from "./errors.js";

/** A container in NVIDIA's public catalog. */
export interface CatalogEntry {
  readonly name: string;
  /** `org/team/image`. */
  readonly resourceId: string;
  readonly latestTag: string;
}

// Names must match this, because they go into URL paths and ConfigMap keys.
const WORD = /^\w[\w.-]{0,252}$/;

/** Reads one page of a catalog search. Entries of another shape are skipped. */
export function parseCatalogPage(reply: unknown): { entries: CatalogEntry[]; pageCount: number } {
  if (!isRecord(reply) || typeof reply.resultPageTotal !== "number") {
    throw new NgcUnavailableError("the catalog's reply is not a search result");
  }
  // The group "_scored" repeats entries.
  const groups = records(reply.results).filter(({ groupValue }) => groupValue === "CONTAINER");
  const entries = groups.flatMap(({ resources }) => records(resources)).flatMap((resource) => toEntry(resource) ?? []);
  return { entries, pageCount: reply.resultPageTotal };
}

function toEntry({ name, resourceId, attributes }: Record<string, unknown>): CatalogEntry | undefined {
  const latestTag = records(attributes).find(({ key }) => key === "latestTag")?.value;
  if (typeof name !== "string" || typeof resourceId !== "string" || typeof latestTag !== "string") return undefined;
  const path = resourceId.split("/");
  const wellFormed = path.length === 3 && [...path, name, latestTag].every((word) => WORD.test(word));
  return wellFormed ? { name, resourceId, latestTag } : undefined;
}

function records(list: unknown): Record<string, unknown>[] {
  return Array.isArray(list) ? list.filter(isRecord) : [];
}
