import { expect, it, onTestFinished, vi } from "vitest";
import { ProgressLog } from "./progress-log.js";

it("gives the cause of a wait only once that wait has stalled", () => {
  const written = vi.spyOn(process.stderr, "write").mockReturnValue(true);
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers().restoreAllMocks());
  const log = new ProgressLog();
  log.waiting("Starting", "no router has admitted the Route");
  vi.advanceTimersByTime(59_000);
  log.waiting("Starting", "the image cannot be pulled");
  vi.advanceTimersByTime(60_000);
  const lines = written.mock.calls.map(([text]) => String(text).trim());
  expect(lines).toEqual(["Starting", "Still waiting: the image cannot be pulled"]);
});
