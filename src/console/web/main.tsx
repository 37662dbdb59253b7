import { render, type VNode } from "preact";
import { useLayoutEffect, useMemo } from "preact/hooks";
import type { Status } from "../protocol.js";
import { handleKey } from "./keys.js";
import { CommandFlags, type Live, useLive } from "./live.js";
import { choose, linkTo, usePlace } from "./location.js";
import { type View, viewsOf } from "./views.js";
import { Command, Empty, inNamespace } from "./widgets.js";
import "./theme.css";
import "./layout.css";
import "./views.css";
import "./money.css";

function App(): VNode {
  const live = useLive();
  const { tables, status } = live;
  const views = useMemo(() => viewsOf(tables), [tables]);
  const place = usePlace();
  const view = views.find(({ name }) => name === place.view) ?? views[0];
  const { theme, namespace } = place.choices;
  useLayoutEffect(() => {
    document.documentElement.style.colorScheme = theme === "light" || theme === "dark" ? theme : "";
  }, [theme]);
  // A tenant is not offered the views that only an admin may read.
  const offered = views.filter(({ name, content }) => content || !status?.gaps[name].forbidden.length);
  const trouble = troubleWith(live);
  return (
    <CommandFlags.Provider value={status?.flags ?? []}>
      <aside>
        <div class="brand">Slipway</div>
        <nav aria-label="Views">
          {offered.map(({ name, title, count }) => (
            <a
              key={name}
              href={linkTo(name, { theme, namespace })}
              aria-current={name === view.name ? "page" : undefined}
            >
              {title} <span>{count > 0 && count.toLocaleString("en")}</span>
            </a>
          ))}
        </nav>
        <footer class="muted">
          <p class={trouble || !status ? "link" : "link live"}>
            {trouble ? "Out of date" : status ? "Live" : "Connecting"}
          </p>
          <p>{status?.server}</p>
          <p>{status && (status.namespace ? `Namespace ${status.namespace}` : "All namespaces")}</p>
          <p>
            <kbd>1</kbd>–<kbd>{offered.length}</kbd> views
          </p>
          <p>
            <kbd>j</kbd> <kbd>k</kbd> rows
          </p>
          <ThemeButton />
        </footer>
      </aside>
      <main>
        {trouble && (
          <p class="notice failed" role="alert">
            {trouble}
          </p>
        )}
        <h1>{view.title}</h1>
        <p class="muted summary">{view.summary}</p>
        {status?.loaded ? <Content key={view.name} view={view} status={status} /> : <p>Reading the cluster…</p>}
      </main>
    </CommandFlags.Provider>
  );
}

function Content({ view, status }: { view: View; status: Status }): VNode {
  const { forbidden, missing } = status.gaps[view.name];
  const where = inNamespace(status.namespace);
  const gap =
    forbidden.length > 0
      ? `You may not list ${forbidden.join(", ")}`
      : `This cluster does not serve ${missing.join(", ")}`;
  const hasGap = forbidden.length + missing.length > 0;
  if (view.content) {
    return (
      <>
        {hasGap && <p class="notice">{gap}, so this view is incomplete.</p>}
        {view.content}
      </>
    );
  }
  const { title, label, command } = hasGap
    ? { title: gap, label: "See what this cluster and your rights allow", command: "slipway doctor" }
    : view.empty;
  return (
    <Empty title={title}>
      <Command label={label} words={[...command.split(" "), ...where]} />
    </Empty>
  );
}

function troubleWith({ link, status }: Live): string | undefined {
  if (link === "lost")
    return "The connection to slipway console has dropped. This is the last known state. Trying again…";
  if (link === "refused") return "slipway console was restarted. Open the new URL that it printed.";
  return status?.outage && `This is the last known state: ${status.outage}. Trying again…`;
}

function ThemeButton(): VNode {
  const toggle = (): void => {
    const { colorScheme } = document.documentElement.style;
    const isDark = colorScheme ? colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    choose({ theme: isDark ? "light" : "dark" });
  };
  return (
    <button type="button" onClick={toggle}>
      Light or dark
    </button>
  );
}

addEventListener("keydown", handleKey);
render(<App />, document.body);
