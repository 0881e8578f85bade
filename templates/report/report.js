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
  const rows = [...table.tBodies[0].rows].map((row) => ({ row, key: sortKey(row.cells[heading.cellIndex]) }));
  rows.sort((a, b) => direction * compare(a.key, b.key));
  table.tBodies[0].append(...rows.map(({ row }) => row));
}

for (const heading of document.querySelectorAll("table.sortable thead th:not(.drawn)")) {
  const button = document.createElement("button");
  button.append(...heading.childNodes);
  button.addEventListener("click", () => sortBy(heading.closest("table"), heading));
  heading.append(button);
}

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
