import type { VNode } from "preact";
import { sum } from "../../support/collections.js";
import type { Holding } from "../protocol.js";
import { useNow } from "./live.js";
import { Elapsed, Paged, poolsText } from "./parts.js";

const HOUR_MS = 3_600_000;
const SHORTEST_SPAN_MS = 60_000;

function countOf({ pools }: Holding): number {
  return sum(pools.map(({ count }) => count));
}

export function machinesHeld(holdings: readonly Holding[]): number {
  return sum(holdings.filter(({ to }) => !to).map(countOf));
}

export function Machines({ holdings }: { holdings: readonly Holding[] }): VNode {
  const now = useNow();
  const start = holdings.reduce((first, { from }) => Math.min(first, from), now - SHORTEST_SPAN_MS);
  const percent = (time: number): number => (100 * (time - start)) / (now - start);
  const hours = (holding: Holding): number =>
    (countOf(holding) * Math.max(0, (holding.to ?? now) - holding.from)) / HOUR_MS;
  const ordered = holdings.toSorted((a, b) => (b.to ?? now) - (a.to ?? now) || a.from - b.from);
  return (
    <>
      <section class="card chart">
        <h2>
          {machinesHeld(holdings)} held now{" "}
          <span class="muted">· {sum(holdings.map(hours)).toFixed(2)} machine-hours in all</span>
        </h2>
        <Steps holdings={holdings} percent={percent} />
        <div class="axis muted">
          <span>{new Date(start).toLocaleString()}</span>
          <span>now</span>
        </div>
      </section>
      <Paged items={ordered} noun="holders" textOf={(it) => `${it.namespace} ${it.name} ${poolsText(it.pools)}`}>
        {(page) => (
          <table class="card">
            <thead>
              <tr>
                <th class="name">Holder</th>
                <th class="name">Machines</th>
                <th>When</th>
                <th class="age">Held</th>
                <th class="hours">Machine-hours</th>
              </tr>
            </thead>
            <tbody>
              {page.map((holding) => {
                const { namespace, name, pools, from, to } = holding;
                const place = { marginLeft: `${percent(from)}%`, width: `${percent(to ?? now) - percent(from)}%` };
                return (
                  <tr key={`${namespace}/${name}/${from}`}>
                    <td>
                      <b>{name}</b>
                      <p class="muted">{to ? `${namespace} · returned` : namespace}</p>
                    </td>
                    <td>{poolsText(pools)}</td>
                    <td>
                      <div class={to ? "span past" : "span"} style={place} />
                    </td>
                    <td class="age">
                      <Elapsed from={from} to={to} />
                    </td>
                    <td class="hours">{hours(holding).toFixed(2)}</td>
                  </tr>
                );
              })}
            </tbody>
          </table>
        )}
      </Paged>
    </>
  );
}

function Steps({ holdings, percent }: { holdings: readonly Holding[]; percent: (time: number) => number }): VNode {
  const changes = holdings
    .flatMap((it) => [{ at: it.from, by: countOf(it) }, ...(it.to ? [{ at: it.to, by: -countOf(it) }] : [])])
    .sort((a, b) => a.at - b.at || a.by - b.by);
  let [held, peak, path] = [0, 1, "M0 0"];
  for (const { at, by } of changes) {
    held += by;
    peak = Math.max(peak, held);
    path += `H${percent(at).toFixed(2)}V${-held}`;
  }
  return (
    <>
      <span class="muted">Peak: {peak}</span>
      <svg
        viewBox={`0 ${-peak} 100 ${peak}`}
        preserveAspectRatio="none"
        role="img"
        aria-label="Machines held over time"
      >
        <path d={`${path}H100V0Z`} />
      </svg>
    </>
  );
}
