import { unwatchFile, watchFile } from "node:fs";
import { standard } from "../runtime/standard-metrics.js";
import type { Telemetry } from "../runtime/telemetry.js";
import { onAbort } from "../support/async.js";
import { InvalidInputError } from "../support/errors.js";
import { sameJson } from "../support/json.js";
import type { Settings } from "./settings.js";

export interface SettingsWatch {
  readonly path: string;
  readonly initial: Settings;
  load(): Promise<Settings>;
  onChange(settings: Settings): void;
}

/** Reloads the parts' settings when their file changes. A bad file is reported, and the last good one stays. */
export function watchSettings(
  { path, initial, load, onChange }: SettingsWatch,
  { log, metrics }: Telemetry,
  signal: AbortSignal,
): void {
  const valid = metrics.gauge(standard.settingsValid);
  const fixedAtStart = ({ core }: Settings): unknown => ({ ...core, logLevel: undefined });
  let reloads = Promise.resolve();

  const reload = async (): Promise<void> => {
    try {
      const loaded = await load();
      if (!sameJson(loaded.core.parts, initial.core.parts))
        throw new InvalidInputError("parts: a change needs a restart");
      if (!sameJson(fixedAtStart(loaded), fixedAtStart(initial)))
        log.warn("some changed settings take effect only after a restart");
      onChange(loaded);
      valid.set(1);
      log.info("settings reloaded");
    } catch (error) {
      valid.set(0);
      log.error({ error }, "settings are wrong; keeping the last good ones");
    }
  };
  const listener = (): void => {
    reloads = reloads.then(reload);
  };
  // The kubelet updates a mounted ConfigMap by swapping a link above the file, which inotify on the file misses.
  watchFile(path, { interval: 1000, persistent: false }, listener);
  onAbort(signal, () => unwatchFile(path, listener));
}
