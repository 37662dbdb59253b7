// Filters, sorts and pages a list, so that the document stays small however long the list is.
import type { ComponentChildren, VNode } from "preact";
import { useMemo } from "preact/hooks";
import { choose, usePlace } from "./location.js";

const PAGE_SIZE = 50;

export interface Column<T> {
  readonly title: string;
  readonly class?: string;
  cell(item: T): ComponentChildren;
  sortBy?(item: T): string | number;
}

export interface ListProps<T> {
  readonly items: readonly T[];
  /** It also sets this list's choices apart from those of another list on the page. */
  readonly noun: string;
  /** What the filter looks in. */
  textOf(item: T): string;
  /** Each gets a menu of the values that occur. */
  readonly facets?: Readonly<Record<string, (item: T) => string | undefined>>;
}

export function Paged<T>(props: ListProps<T> & { children(page: readonly T[]): ComponentChildren }): VNode {
  const { items, noun, textOf, facets = {}, children } = props;
  const { choices } = usePlace();
  const [filterKey, pageKey] = [`${noun}.filter`, `${noun}.page`];
  const query = choices[filterKey] ?? "";
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  const chosen = Object.entries(facets).filter(([name]) => choices[name]);
  const found = items.filter(
    (item) =>
      chosen.every(([name, facetOf]) => facetOf(item) === choices[name]) &&
      words.every((word) => textOf(item).toLowerCase().includes(word)),
  );
  const last = Math.max(0, Math.ceil(found.length / PAGE_SIZE) - 1);
  const page = Math.max(0, Math.min(Math.trunc(Number(choices[pageKey])) - 1 || 0, last));
  const shown = found.slice(page * PAGE_SIZE, (page + 1) * PAGE_SIZE);
  const range = last > 0 ? `${page * PAGE_SIZE + 1}–${page * PAGE_SIZE + shown.length}` : found.length;
  const turnTo = (next: number): void => choose({ [pageKey]: String(next + 1) });
  return (
    <div class="list">
      <div class="toolbar">
        <input
          type="search"
          aria-label={`Filter ${noun}`}
          placeholder={`Filter ${noun}`}
          value={query}
          onInput={({ currentTarget }) =>
            choose({ [filterKey]: currentTarget.value, [pageKey]: "" }, { replace: true })
          }
        />
        {Object.entries(facets).map(([name, facetOf]) => (
          <Menu
            key={name}
            name={name}
            any={`Any ${name}`}
            values={[...new Set(items.map(facetOf))].sort()}
            resets={pageKey}
          />
        ))}
        <span class="muted count">{`${range} of ${(last > 0 ? found : items).length.toLocaleString("en")}`}</span>
        {last > 0 && (
          <>
            <button type="button" disabled={page === 0} onClick={() => turnTo(page - 1)}>
              Previous
            </button>
            <button type="button" disabled={page === last} onClick={() => turnTo(page + 1)}>
              Next
            </button>
          </>
        )}
      </div>
      {shown.length > 0 ? children(shown) : <p class="card empty">No {noun} match this filter.</p>}
    </div>
  );
}

interface MenuProps {
  readonly name: string;
  /** What it says while nothing is chosen. */
  readonly any: string;
  readonly values: ReadonlyArray<string | undefined>;
  /** Another choice, which a change of this one undoes. */
  readonly resets?: string;
}

export function Menu({ name, any, values, resets = "" }: MenuProps): VNode {
  const value = usePlace().choices[name] ?? "";
  return (
    <select
      aria-label={name}
      value={value}
      onChange={({ currentTarget }) => choose({ [resets]: "", [name]: currentTarget.value })}
    >
      <option value="">{any}</option>
      {[...new Set([...values, value])].filter(Boolean).map((one) => (
        <option key={one}>{one}</option>
      ))}
    </select>
  );
}

export interface TableProps<T> extends ListProps<T> {
  readonly columns: ReadonlyArray<Column<T>>;
  keyOf(item: T): string;
  readonly selected?: string | undefined;
}

/** The items keep their order until a heading is clicked: once for ascending, again for descending, again to undo. */
export function Table<T>({ items, columns, keyOf, selected, ...list }: TableProps<T>): VNode {
  const sortKey = `${list.noun}.sort`;
  const sort = usePlace().choices[sortKey] ?? "";
  const [title, direction] = sort.startsWith("-") ? [sort.slice(1), -1] : [sort, 1];
  const { sortBy } = columns.find((column) => column.title === title) ?? {};
  const sorted = useMemo(
    () => (sortBy ? items.toSorted((a, b) => direction * compare(sortBy(a), sortBy(b))) : items),
    [items, sortBy, direction],
  );
  const heading = (column: Column<T>): VNode => {
    const order = column.title !== title ? undefined : direction > 0 ? "ascending" : "descending";
    const next = order ? (direction > 0 ? `-${title}` : "") : column.title;
    return (
      <th key={column.title} class={column.class} aria-sort={order}>
        {column.sortBy ? (
          <button type="button" onClick={() => choose({ [sortKey]: next, [`${list.noun}.page`]: "" })}>
            {column.title}
          </button>
        ) : (
          column.title
        )}
      </th>
    );
  };
  return (
    <Paged items={sorted} {...list}>
      {(page) => (
        <table class="card" aria-label={list.noun}>
          <thead>
            <tr>{columns.map(heading)}</tr>
          </thead>
          <tbody>
            {page.map((item) => (
              <tr key={keyOf(item)} class={keyOf(item) === selected ? "selected" : ""}>
                {columns.map((column) => (
                  <td key={column.title} class={column.class} data-title={column.title}>
                    {column.cell(item)}
                  </td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      )}
    </Paged>
  );
}

export function compare(a: string | number = "", b: string | number = ""): number {
  return a < b ? -1 : Number(a > b);
}
