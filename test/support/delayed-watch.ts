import { vi } from "vitest";
import { KubeClient } from "../../src/kube/client.js";

/**
 * Lets a test hold back the events of some of this process's watches, so that the caches that they feed fall behind. It
 * covers the watches that are opened between this call and `restore`.
 */
export function delayWatches(isDelayed: (kind, client: KubeClient) => boolean) {
  let [held, release] = [Promise.resolve(), () => {}];
  const { watch } = KubeClient.prototype;
  const spy = vi.spyOn(KubeClient.prototype, "watch").mockImplementation(async function* (kind, options) {
    for await (const event of watch.call(this, kind, options)) {
      if (isDelayed(kind, this)) await held;
      yield event;
    }
  });
  return {
    hold() {
      held = new Promise((resolve) => {
        release = resolve;
      });
    },
    resume: () => release(),
    restore() {
      release();
      spy.mockRestore();
    },
  };
}
