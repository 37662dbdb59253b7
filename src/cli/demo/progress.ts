import type { RayClusterStatus } from "../../index.js";

/**
 * Words a status as progress. The status's own message names what is still missing, which reads like a fault, so the
 * demo shows that only for a step that takes too long.
 */
export function progressOf({ stage, reason, message, workers }: RayClusterStatus): string {
  switch (stage) {
    case "queue":
    case "machines":
      return /\d+ of \d+ machines? (is |are )?ready/.exec(message)?.[0] ?? "In the queue, until its machines are there";
    case "pods":
      return reason === "PodsStarting" && workers.ready > 0
        ? `${workers.ready} of ${workers.desired} workers ready`
        : "Starting the head and the workers";
    default:
      return "Opening the dashboard";
  }
}
