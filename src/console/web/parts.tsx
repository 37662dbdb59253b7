// Small pieces that every view uses. Text from the cluster is only ever a child node, never markup.
import type { ComponentChildren, VNode } from "preact";
import { useContext, useState } from "preact/hooks";
import type { Explanation } from "../../explain/types.js";
import { formatDuration } from "../../support/duration.js";
import { shellQuote } from "../../support/shell.js";
import { CommandFlags, useNow } from "./live.js";

const PAGE_SIZE = 50;

export function Badge({ state }: Pick<Explanation, "state">): VNode {
  return <span class={`badge ${state.toLowerCase()}`}>{state}</span>;
}

export function Elapsed({ from, to }: { from: string | number; to?: string | number | undefined }): VNode {
  const now = useNow();
  const start = new Date(from);
  return (
    <time title={`Since ${start.toLocaleString()}`}>{formatDuration(Number(new Date(to ?? now)) - Number(start))}</time>
  );
}

/** The console changes nothing itself. It offers the command. */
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

export interface ListProps<T> {
  readonly items: readonly T[];
  readonly noun: string;
  /** What the filter looks in. */
  textOf(item: T): string;
  children(page: readonly T[]): ComponentChildren;
}

/** Filters and pages, so that the document stays small however long the list is. */
export function Paged<T>({ items, noun, textOf, children }: ListProps<T>): VNode {
  const [{ query, page }, set] = useState({ query: "", page: 0 });
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  const found = items.filter((item) => words.every((word) => textOf(item).toLowerCase().includes(word)));
  const last = Math.max(0, Math.ceil(found.length / PAGE_SIZE) - 1);
  const current = Math.min(page, last);
  const shown = found.slice(current * PAGE_SIZE, (current + 1) * PAGE_SIZE);
  const range = last > 0 ? `${current * PAGE_SIZE + 1}–${current * PAGE_SIZE + shown.length}` : found.length;
  return (
    <div>
      <div class="toolbar">
        <input
          type="search"
          aria-label={`Filter ${noun}`}
          placeholder={`Filter ${noun}  ( / )`}
          value={query}
          onInput={({ currentTarget }) => set({ query: currentTarget.value, page: 0 })}
        />
        <span class="muted">{`${range} of ${(last > 0 ? found : items).length.toLocaleString("en")}`}</span>
        {last > 0 && (
          <>
            <button type="button" disabled={current === 0} onClick={() => set({ query, page: current - 1 })}>
              Previous
            </button>
            <button type="button" disabled={current === last} onClick={() => set({ query, page: current + 1 })}>
              Next
            </button>
          </>
        )}
      </div>
      {shown.length > 0 ? children(shown) : <p class="card empty">No {noun} match this filter.</p>}
    </div>
  );
}

export function poolsText(pools: ReadonlyArray<{ type: string; count: number }>): string {
  return pools.map(({ type, count }) => `${count} × ${type}`).join(", ");
}
