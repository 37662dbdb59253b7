/** Digits choose a view, `/` goes to the filter, j, k and the arrows move through a list, and Escape closes the panel. */
export function handleKey(event: KeyboardEvent): void {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || target instanceof HTMLSelectElement) return;
  const typing = target instanceof HTMLInputElement;
  if (typing && key !== "ArrowDown") {
    if (key === "Escape") target.blur();
    return;
  }
  const all = (selector: string): HTMLElement[] => [...document.querySelectorAll<HTMLElement>(selector)];
  const rows = all(".pick");
  const from = rows.findIndex((row) => row.ariaPressed === "true");
  const step = { j: 1, ArrowDown: 1, k: -1, ArrowUp: -1 }[key];
  const row = step ? rows[typing ? 0 : from + step] : undefined;
  const next = key === "/" ? all("input[type=search]")[0] : row;
  if (next) {
    event.preventDefault();
    next.focus();
    row?.click();
  }
  if (key === "Escape") {
    all(".close")[0]?.click();
    rows[from]?.focus();
  }
  if (/^[1-9]$/.test(key)) all("nav a")[Number(key) - 1]?.click();
}
