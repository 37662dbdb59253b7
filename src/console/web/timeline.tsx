import type { ComponentChildren, VNode } from "preact";
import type { Explanation, Stage, StageState } from "../../explain/types.js";
import { Badge, Command, Elapsed, inNamespace, poolsText, Remedy, standingOf } from "./widgets.js";

const MARKS: Record<StageState, string> = { done: "✓", waiting: "●", failed: "✕", ahead: "", unknown: "?" };

/** Shows one object's stages, what blocks it, and what to do. */
export function Timeline(props: { of: Explanation; onClose?: () => void; children?: ComponentChildren }): VNode {
  const { of, onClose, children } = props;
  const { kind, name, namespace, stages, blocker, machines, unseen } = of;
  const standing = standingOf(of);
  return (
    <section class={onClose ? "card timeline panel" : "card timeline"} aria-label={`${kind} ${name}`}>
      <header>
        <div>
          <h2>{name}</h2>
          <span class="muted">{namespace ? `${kind} in ${namespace}` : kind}</span>
        </div>
        <Badge of={of} />
        {onClose && (
          <button type="button" class="close" aria-label="Close" onClick={onClose}>
            ✕
          </button>
        )}
      </header>
      {blocker && (
        <div class={`cause ${standing.toLowerCase()}`}>
          <strong>{blocker.reason}</strong>
          <p>{blocker.message}</p>
          {standing !== "Starting" && (
            <p>
              <b>To do: </b>
              <Remedy text={blocker.remedy} />
            </p>
          )}
        </div>
      )}
      <ol class={standing === "Starting" ? "on-its-way" : ""}>
        {stages.map((stage) => (
          <StageItem key={stage.name} stage={stage} blocks={stage.name === blocker?.stage} />
        ))}
      </ol>
      {machines && (
        <p>
          Holds <b>{poolsText(machines.pools)}</b>, for <Elapsed from={machines.heldSince} />.
        </p>
      )}
      {unseen.length > 0 && <p class="muted">You may not read {unseen.join(", ")}.</p>}
      <Command
        label="Follow it"
        words={["slipway", "explain", `${kind.toLowerCase()}/${name}`, "--watch", ...inNamespace(namespace)]}
      />
      {children}
    </section>
  );
}

function StageItem({ stage, blocks }: { stage: Stage; blocks: boolean }): VNode {
  const { name, state, message, startedAt, endedAt, details } = stage;
  return (
    <li class={state}>
      <span class="mark" role="img" aria-label={state}>
        {MARKS[state]}
      </span>
      <div>
        <b>{name}</b>
        {[blocks ? "" : message, ...details].filter(Boolean).map((line) => (
          <p class="muted" key={line}>
            {line}
          </p>
        ))}
      </div>
      {startedAt && <Elapsed from={startedAt} to={endedAt} />}
    </li>
  );
}

/** The stages at a glance, for a row of a table. */
export function Progress({ of }: { of: Explanation }): VNode {
  const { stages } = of;
  const label = stages.map(({ name, state }) => `${name}: ${state}`).join(", ");
  return (
    <span
      class={standingOf(of) === "Starting" ? "progress on-its-way" : "progress"}
      role="img"
      aria-label={label}
      title={label}
    >
      {stages.map(({ name, state }) => (
        <i key={name} class={state} />
      ))}
    </span>
  );
}
