// Small pieces that every view uses. Text from the cluster is only ever a child node, never markup.
import type { ComponentChildren, VNode } from "preact";
import { useContext, useState } from "preact/hooks";
import type { LimitRow } from "../../capacity/client/limits.js";
import type { Explanation } from "../../explain/types.js";
import { formatDuration } from "../../support/duration.js";
import { shellQuote } from "../../support/shell.js";
import { CommandFlags, useNow } from "./live.js";

/** Reasons that name an ordinary step on the way, which needs nobody's attention. */
const STEPS = [
  "Booting",
  "MachinesReady",
  "WaitingForMachines",
  "CreatingItems",
  "ItemsCreated",
  "Dispatched",
  "PodsStarting",
  "JobStarting",
  "RoutePending",
  "DashboardStarting",
];

export function standingOf({ state, blocker }: Explanation): Explanation["state"] | "Starting" {
  return state === "Waiting" && STEPS.includes(blocker?.reason ?? "") ? "Starting" : state;
}

export function Badge({ of }: { of: Explanation }): VNode {
  return <span class={`badge ${standingOf(of).toLowerCase()}`}>{standingOf(of)}</span>;
}

/** A remedy, whose commands between backticks are completed so that they reach the cluster that the page shows. */
export function Remedy({ text }: { text: string }): VNode {
  const flags = useContext(CommandFlags).map(shellQuote);
  const code = (words: string): string => (/^(slipway|kubectl) /.test(words) ? [words, ...flags].join(" ") : words);
  return <>{text.split("`").map((part, index) => (index % 2 ? <code key={part}>{code(part)}</code> : part))}</>;
}

export function Elapsed({ from, to }: { from: string | number; to?: string | number | undefined }): VNode {
  const now = useNow();
  const start = new Date(from);
  return (
    <time title={`Since ${start.toLocaleString()}`}>{formatDuration(Number(new Date(to ?? now)) - Number(start))}</time>
  );
}

/** Shows a command for the user to run, since the console changes nothing itself. */
export function Command({ label, words }: { label: string; words: readonly string[] }): VNode {
  const [outcome, setOutcome] = useState("Copy");
  const quoted = [...words, ...useContext(CommandFlags)].map(shellQuote);
  const copy = (): void =>
    void navigator.clipboard.writeText(quoted.join(" ")).then(
      () => setOutcome("Copied"),
      () => setOutcome("Select it by hand"),
    );
  return (
    <div class="command">
      <span class="muted">{label}</span>
      <code>{quoted.flatMap((word) => [<span key={word}>{word}</span>, " "]).slice(0, -1)}</code>
      <button type="button" aria-label={`${outcome}: ${label}`} onClick={copy} onBlur={() => setOutcome("Copy")}>
        {outcome}
      </button>
    </div>
  );
}

export function inNamespace(namespace: string | undefined): string[] {
  return namespace ? ["-n", namespace] : [];
}

export function Empty({ title, children }: { title: string; children: ComponentChildren }): VNode {
  return (
    <section class="card empty">
      <h2>{title}</h2>
      {children}
    </section>
  );
}

export function Figures({ figures }: { figures: Readonly<Record<string, string | number>> }): VNode {
  return (
    <dl class="figures">
      {Object.entries(figures).map(([label, value]) => (
        <div class="card" key={label}>
          <dt class="muted">{label}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

export function Pauses({ limits }: { limits: readonly LimitRow[] }): VNode {
  const pauses = new Map(limits.flatMap(({ scope, paused }) => (paused === null ? [] : [[scope, paused] as const])));
  return (
    <>
      {[...pauses].map(([scope, reason]) => (
        <p key={scope} class="notice waiting">{`Purchases are paused for ${scope}${reason ? `: ${reason}` : "."}`}</p>
      ))}
    </>
  );
}

export function poolsText(pools: ReadonlyArray<{ type: string; count: number }>): string {
  return pools.map(({ type, count }) => `${count} × ${type}`).join(", ");
}
