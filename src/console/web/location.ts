// All that the user has chosen is in the URL's fragment, so that a reload, Back and a shared link show the same page.
import { useEffect, useState } from "preact/hooks";

export type Choices = Readonly<Record<string, string | undefined>>;

export interface Place {
  readonly view: string;
  readonly choices: Choices;
}

function current(): Place {
  const [view = "", query] = location.hash.slice(1).split("?");
  return { view, choices: Object.fromEntries(new URLSearchParams(query)) };
}

export function linkTo(view: string, choices: Choices): string {
  const query = new URLSearchParams(
    Object.entries(choices).filter((entry): entry is [string, string] => Boolean(entry[1])),
  );
  return `#${view}${query.size > 0 ? `?${query}` : ""}`;
}

/** With `replace` the change makes no entry in the history, as for each letter that is typed. */
export function choose(changes: Choices, { replace = false } = {}): void {
  const { view, choices } = current();
  history[replace ? "replaceState" : "pushState"](null, "", linkTo(view, { ...choices, ...changes }));
  dispatchEvent(new HashChangeEvent("hashchange"));
}

export function usePlace(): Place {
  const [place, setPlace] = useState(current);
  useEffect(() => {
    const follow = (): void => setPlace(current());
    addEventListener("hashchange", follow);
    follow();
    return () => removeEventListener("hashchange", follow);
  }, []);
  return place;
}
