import type { VNode } from "preact";
import type { NodeRow } from "../protocol.js";
import { Paged } from "./list.js";

/** Up to this many units are drawn one by one. */
const MAX_CELLS = 64;

export function Nodes({ nodes }: { nodes: readonly NodeRow[] }): VNode {
  return (
    <Paged items={nodes} noun="nodes" textOf={({ node, policy }) => `${node} ${policy}`}>
      {(page) => (
        <div class="stack">
          {page.map(({ node, policy, scope, zones }) => (
            <section class="card node" key={node} aria-label={`Node ${node}`}>
              <h2>{node}</h2>
              <span class="muted">{`${policy}, ${scope} scope. Filled means in use.`}</span>
              <div class="zones">
                {zones.map(({ name, resources }) => (
                  <div class="zone" key={name}>
                    <h3>{name}</h3>
                    {Object.entries(resources).map(([resource, amounts]) => (
                      <Gauge key={resource} resource={resource} {...amounts} />
                    ))}
                  </div>
                ))}
              </div>
            </section>
          ))}
        </div>
      )}
    </Paged>
  );
}

function Gauge({
  resource,
  allocatable,
  available,
}: {
  resource: string;
  allocatable: number;
  available: number;
}): VNode {
  const isBytes = resource === "memory" || resource.startsWith("hugepages-");
  const amount = (value: number): number => Number((isBytes ? value / 2 ** 30 : value).toFixed(1));
  const used = allocatable - available;
  const units = Array.from({ length: isBytes || allocatable > MAX_CELLS ? 0 : allocatable }, (_, unit) => unit);
  return (
    <div class="gauge">
      <span>{resource}</span>
      <span class="muted">{`${amount(available)} of ${amount(allocatable)}${isBytes ? " GiB" : ""} free`}</span>
      <div class="cells" aria-hidden="true">
        {units.map((unit) => (
          <i key={unit} class={unit < used ? "used" : ""} />
        ))}
        {units.length === 0 && (
          <i>
            <i class="used" style={{ width: `${(100 * used) / (allocatable || 1)}%` }} />
          </i>
        )}
      </div>
    </div>
  );
}
