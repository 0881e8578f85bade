"use strict";

// A cell sorts by the number that it starts with, or else by its text. Cells with no number go last among numbers.
function sortKey(cell) {
  const text = cell.textContent.trim();
  const number = /^[+−]?\d[\d,]*(\.\d+)?(e[+−]\d+)?/.exec(text);
  return { text, number: number ? Number(number[0].replaceAll("−", "-").replaceAll(",", "")) : null };
}

function compare(a, b) {
  if (a.number !== null && b.number !== null && a.number !== b.number) return a.number - b.number;
  return (a.number === null) - (b.number === null) || a.text.localeCompare(b.text, undefined, { numeric: true });
}

function sortBy(table, heading) {
  const direction = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
  // Where each entry has a body of its own, its pictures move with it.
  const entries = table.tBodies.length > 1 ? [...table.tBodies] : [...table.tBodies[0].rows];
  const keyed = entries.map((entry) => ({ entry, key: sortKey((entry.rows?.[0] ?? entry).cells[heading.cellIndex]) }));
  keyed.sort((a, b) => direction * compare(a.key, b.key));
  entries[0].parentElement.append(...keyed.map(({ entry }) => entry));
}

// The words stay outside the button, since a browser leaves buttons blank in the headers that it repeats in print.
for (const heading of document.querySelectorAll("table.sortable thead th:not(.drawn)")) {
  const button = document.createElement("button");
  button.setAttribute("aria-label", `Sort by ${heading.textContent.trim()}`);
  heading.addEventListener("click", () => sortBy(heading.closest("table"), heading));
  heading.append(button);
}

// On a phone such a table becomes a list, in which each value needs the heading of its column.
for (const table of document.querySelectorAll("table.stacked")) {
  const headings = [...table.tHead.rows[0].cells].map((cell) => (cell.matches(".drawn") ? "" : cell.textContent.trim()));
  for (const row of table.querySelectorAll("tbody tr:not(.pictures)")) {
    let column = 0;
    for (const cell of row.cells) {
      cell.dataset.heading = headings[column];
      column += cell.colSpan;
    }
  }
}

const filter = document.getElementById("filter");

function applyFilter() {
  const words = filter.querySelector("input").value.toLowerCase().split(/\s+/).filter(Boolean).join(" ");
  const choices = [...filter.querySelectorAll("select")].filter((select) => select.value);
  const entries = [...document.getElementById("changed-calls").tBodies];
  for (const entry of entries) {
    const text = entry.textContent.toLowerCase().replace(/\s+/g, " ");
    entry.hidden = !text.includes(words) || choices.some((select) => entry.dataset[select.name] !== select.value);
  }
  const shown = entries.filter((entry) => !entry.hidden).length;
  filter.querySelector("output").value = shown < entries.length ? `${shown} of ${entries.length} shown` : "";
}

function clearFilter() {
  if (!filter) return;
  for (const control of filter.querySelectorAll("input, select")) control.value = "";
  applyFilter();
}

filter?.addEventListener("input", applyFilter);
// On paper, nothing would show that the list is filtered.
addEventListener("beforeprint", clearFilter);

// A link's case may be filtered out, or folded away.
function reveal(hash) {
  const target = document.getElementById(hash.slice(1));
  if (target?.hidden) clearFilter();
  target?.closest("details")?.setAttribute("open", "");
}

document.addEventListener("click", (event) => reveal(event.target.closest("a")?.getAttribute("href") ?? ""));
reveal(location.hash);

const reading = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      const link = document.querySelector(`.contents a[href="#${target.id}"]`);
      if (isIntersecting) link?.setAttribute("aria-current", "location");
      else link?.removeAttribute("aria-current");
    }
  },
  { rootMargin: "-20% 0px -79% 0px" },
);
for (const section of document.querySelectorAll("main > section")) reading.observe(section);
