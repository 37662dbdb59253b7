import { createContext } from "preact";
import { useEffect, useState } from "preact/hooks";
import { NO_ROWS, type Rows, type Status, type Tables, type Update } from "../protocol.js";

export interface Live {
  readonly tables: Tables;
  readonly status?: Status;
  /** `refused`: something answers, but not to our token. */
  readonly link: "connecting" | "open" | "lost" | "refused";
}

/** What every command on the page needs to reach the same cluster. */
export const CommandFlags = createContext<readonly string[]>([]);

export function useLive(): Live {
  const [live, setLive] = useState<Live>({ tables: NO_ROWS, link: "connecting" });
  useEffect(() => {
    const source = new EventSource(`events${location.search}`);
    source.onmessage = ({ data }: MessageEvent<string>) => {
      const { status, changes } = JSON.parse(data) as Update;
      setLive(({ tables, link }) => ({
        status,
        link: "open",
        tables: merge(link === "open" ? tables : NO_ROWS, changes),
      }));
    };
    source.onerror = () =>
      setLive((last) => ({ ...last, link: source.readyState === source.CLOSED ? "refused" : "lost" }));
    return () => source.close();
  }, []);
  return live;
}

function merge(tables: Tables, changes: Update["changes"]): Tables {
  const merged = (Object.keys(changes) as Array<keyof Rows>).map((name) => {
    const rows = Object.entries({ ...tables[name], ...changes[name] }).filter(([, row]) => row !== null);
    return [name, Object.fromEntries(rows)];
  });
  return { ...tables, ...Object.fromEntries(merged) };
}

/** The time, anew each second. */
export function useNow(): number {
  const [, setTick] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => setTick((tick) => tick + 1), 1000);
    return () => clearInterval(timer);
  }, []);
  return Date.now();
}
