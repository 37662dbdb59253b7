import type { VNode } from "preact";
import type { AccountRow } from "../protocol.js";
import { Paged } from "./list.js";
import { Timeline } from "./timeline.js";
import { Command, Empty, inNamespace } from "./widgets.js";

export function Account({ account }: { account: AccountRow }): VNode {
  const { namespace, models, catalogError } = account;
  return (
    <div class="split">
      {models.length === 0 ? (
        <Empty title="No models">
          <p>{catalogError ?? "The catalog appears once NVIDIA has accepted the Account's key."}</p>
        </Empty>
      ) : (
        <Paged items={models} noun="models" textOf={(it) => `${it.name} ${it.displayName} ${it.shortDescription}`}>
          {(page) => (
            <div class="stack">
              {page.map(({ name, displayName, shortDescription, latestTag }) => (
                <section class="card model" key={name}>
                  <h2>
                    {displayName || name} <span class="muted">{latestTag}</span>
                  </h2>
                  <p class="muted">{shortDescription}</p>
                  <Command label="Serve it" words={["slipway", "nim", "deploy", name, ...inNamespace(namespace)]} />
                </section>
              ))}
            </div>
          )}
        </Paged>
      )}
      <Timeline of={account} />
    </div>
  );
}
