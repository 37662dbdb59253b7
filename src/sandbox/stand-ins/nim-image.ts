import type { Pod } from "../../api/pod.js";
import { keyOf } from "../../kube/objects.js";
import { toYaml } from "../../support/documents.js";
import type { PodRuntime } from "./kubelets.js";
import type { PodState } from "./pod-status.js";

const PROFILES = [
  { id: "a1".repeat(32), tags: { llm_engine: "vllm", precision: "bf16", tp: "1", pp: "1" } },
  {
    id: "b2".repeat(32),
    tags: { llm_engine: "tensorrt_llm", gpu: "H100", precision: "fp8", profile: "latency", tp: "2", pp: "1" },
  },
];

/** Stands in for two things that a NIM's image does: it holds a manifest, and `download-to-cache` knows its profiles. */
export class NimImage implements PodRuntime {
  readonly #logs = new Map<string, string>();

  async sync(pod: Pod): Promise<PodState | undefined> {
    const { command = [], args = [] } = pod.spec.containers[0] ?? {};
    const end = (state: PodState, log: string): PodState => {
      this.#logs.set(keyOf(pod), log);
      return state;
    };
    if (command.at(-1)?.includes("/opt/nim/etc/default/model_manifest.yaml"))
      return end("succeeded", toYaml({ schema_version: "2.0", profiles: PROFILES }));
    if (command[0] !== "download-to-cache") return undefined;
    const [flag, ...ids] = args;
    const known = flag === "--profiles" && ids.length > 0 && ids.every((id) => PROFILES.some((it) => it.id === id));
    return known ? end("succeeded", "Nothing is downloaded in the sandbox.\n") : end("failed", "No such profile.\n");
  }

  // A log outlives its program.
  async stop(): Promise<void> {}

  logOf(podKey: string): string | undefined {
    return this.#logs.get(podKey);
  }
}
