/** Digits choose a view, `/` goes to the filter, and j, k and the arrows move through a list. */
export function handleKey(event: KeyboardEvent): void {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const { key, target } = event;
  if (target instanceof HTMLInputElement && key !== "ArrowDown") {
    if (key === "Escape") target.blur();
    return;
  }
  const all = (selector: string): HTMLElement[] => [...document.querySelectorAll<HTMLElement>(selector)];
  const rows = all(".pick");
  const from = rows.findIndex((row) => row.ariaPressed === "true");
  const step = { j: 1, ArrowDown: 1, k: -1, ArrowUp: -1 }[key];
  const row = step && rows[target instanceof HTMLInputElement ? 0 : from + step];
  const next = key === "/" ? all("input[type=search]")[0] : row;
  if (next) {
    event.preventDefault();
    next.focus();
  }
  if (/^[1-9]$/.test(key)) all("nav a")[Number(key) - 1]?.click();
}
