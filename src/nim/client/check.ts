import { InvalidInputError, SlipwayError } from "../../support/errors.js";
import { readText } from "../../support/files.js";
import type { CatalogEntry } from "../ngc/catalog.js";
import { NgcClient } from "../ngc/client.js";
import { NgcUnavailableError } from "../ngc/errors.js";
import { fetchModels, isLegacyKey, type ModelOutcome, probeManifests, validateKey } from "../ngc/key.js";
import { requireName } from "./account.js";
import type { NimCheckOptions, NimCheckResult } from "./types.js";

type Finding = Pick<NimCheckResult, "message"> & Partial<NimCheckResult>;

/** Makes the calls that the operator would make for this key. */
export async function check(options: NimCheckOptions): Promise<NimCheckResult[]> {
  const { model, validateAll, caFile, onRequest, signal } = options;
  const key = options.key.trim();
  if (!key) throw new InvalidInputError("key: is empty");
  const ca = caFile && (await readText(caFile));
  const ngc = new NgcClient({ ...options, ca, onRequest: (_call, url, status) => onRequest?.(url.href, status) });

  const run = async (
    name: NimCheckResult["check"],
    needs: NimCheckResult[],
    work: () => Promise<Finding>,
  ): Promise<NimCheckResult> => {
    const unmet = needs.find(({ result }) => result !== "passed");
    const finding = unmet
      ? ({ result: "skipped", message: `needs the ${unmet.check} check to pass` } as const)
      : await work().catch(asFailure);
    signal?.throwIfAborted();
    return { check: name, result: "passed", details: [], ...finding };
  };
  try {
    let all: readonly CatalogEntry[] = [];
    const chosen = (): CatalogEntry[] => all.filter(({ name }) => model === undefined || name === model);
    const catalog = await run("catalog", [], async () => {
      all = await ngc.catalog(signal);
      if (model !== undefined)
        requireName(
          "model",
          model,
          all.map(({ name }) => name),
        );
      return { result: all.length > 0 ? "passed" : "failed", message: `${all.length} models are listed` };
    });
    const validation = await run("validation", isLegacyKey(key) ? [catalog] : [], async () => {
      await validateKey(ngc, key, async () => all, signal);
      return { message: `NVIDIA accepts this ${isLegacyKey(key) ? "legacy" : "personal or service"} key` };
    });
    const results = [catalog, validation];
    results.push(
      await run("models", [catalog, validation], async () =>
        tally(await fetchModels(ngc, key, chosen(), signal), "read"),
      ),
    );
    if (validateAll) {
      results.push(
        await run("manifests", [catalog, validation], async () =>
          tally(await probeManifests(ngc, key, chosen(), signal), "pulled"),
        ),
      );
    }
    return results;
  } finally {
    ngc.close();
  }
}

function asFailure(error: unknown): Finding {
  if (error instanceof SlipwayError) return { result: "failed", message: error.message };
  throw error;
}

/** Sums up the outcomes. A key that is denied some models passes, as long as it can use one. */
function tally(outcomes: readonly ModelOutcome<unknown>[], verb: string): Finding {
  const errors = outcomes.flatMap((outcome) => ("error" in outcome ? [outcome.error] : []));
  const usable = outcomes.length - errors.length;
  return {
    result: usable > 0 && !errors.some((error) => error instanceof NgcUnavailableError) ? "passed" : "failed",
    message: `${usable} of ${outcomes.length} models can be ${verb}`,
    details: [...new Set(errors.map(({ message }) => message))],
  };
}
