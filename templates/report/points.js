"use strict";

// A plot holds its points as data, and gets one ring that moves among them. A link for each point would make the page
// slow, and would hold the Tab key for hundreds of presses: Tab reaches a plot's ring, and the arrow keys move it.
const SVG = "http://www.w3.org/2000/svg";
const REACH_PX = 22;
const tip = document.getElementById("tip");

// A case can have a changed call on several scanners and in several tasks. A point leads only to its own.
function placeOf(name, table) {
  const changed = document.querySelector(`tbody[data-case="${CSS.escape(name)}"][data-table="${table}"]`);
  const target = changed ?? document.getElementById(`case-${name}`);
  return target ? `#${target.id}` : null;
}

function lineOf(tag, text) {
  return Object.assign(document.createElement(tag), { textContent: text });
}

function lead(link, place) {
  if (place) link.setAttribute("href", place);
  else link.removeAttribute("href");
}

function hideTip() {
  tip.hidden = true;
  document.querySelector(".ring.shown")?.classList.remove("shown");
}

function explore(plot) {
  const points = JSON.parse(plot.dataset.points)
    .flatMap(([scanner, labels, rows, table]) => rows.map(([x, y, name, ...values]) => ({ x, y, name, scanner, labels, values, table })))
    .sort((a, b) => a.x - b.x || a.y - b.y);
  const ring = plot.appendChild(document.createElementNS(SVG, "a"));
  const circle = ring.appendChild(document.createElementNS(SVG, "circle"));
  let current = 0;
  circle.setAttribute("r", 3.4);
  ring.classList.add("ring");
  ring.tabIndex = 0;
  plot.setAttribute("role", "group");

  function moveTo(index) {
    const { x, y, name, scanner, labels, values, table } = points[(current = index)];
    const lines = [name, scanner, ...labels.map((label, at) => `${label}: ${values[at]}`)].filter(Boolean);
    circle.setAttribute("cx", x);
    circle.setAttribute("cy", y);
    ring.setAttribute("aria-label", lines.join(". "));
    lead(ring, placeOf(name, table));
    return lines;
  }

  function show(index, hint) {
    hideTip();
    const [first, ...rest] = moveTo(index);
    const place = ring.getAttribute("href");
    tip.replaceChildren(lineOf("b", first), ...rest.map((text) => lineOf("span", text)));
    if (place) tip.append(lineOf("small", hint));
    lead(tip, place);
    tip.hidden = false;
    ring.classList.add("shown");
    const at = circle.getBoundingClientRect();
    const room = document.documentElement.clientWidth - tip.offsetWidth - 6;
    const above = at.top - tip.offsetHeight - 8;
    tip.style.left = `${scrollX + Math.max(6, Math.min(at.left - tip.offsetWidth / 2, room))}px`;
    tip.style.top = `${scrollY + (above > 30 ? above : at.bottom + 8)}px`;
  }

  function showNearest(event, hint) {
    const toScreen = plot.getScreenCTM();
    const at = new DOMPoint(event.clientX, event.clientY).matrixTransform(toScreen.inverse());
    const gaps = points.map(({ x, y }) => Math.hypot(x - at.x, y - at.y) * toScreen.a);
    const least = Math.min(...gaps);
    if (least <= REACH_PX) show(gaps.indexOf(least), hint);
    else hideTip();
  }

  const keys = "Enter opens the case; arrow keys move on";
  let down = null; // where the pointer came down: a click has whole pixels, and a tap is drawn toward the nearest link
  moveTo(0);
  plot.addEventListener("pointerdown", (event) => (down = event));
  plot.addEventListener("pointermove", (event) => event.pointerType === "mouse" && showNearest(event, "Click to open the case"));
  plot.addEventListener("pointerleave", (event) => event.pointerType === "mouse" && hideTip());
  plot.addEventListener("click", (event) => {
    if (event.detail === 0) return; // Enter on the ring, which is a link
    event.preventDefault();
    showNearest(down, "Tap here to open the case");
    if (down.pointerType === "mouse" && !tip.hidden) tip.click();
  });
  ring.addEventListener("focus", () => ring.matches(":focus-visible") && show(current, keys));
  ring.addEventListener("keydown", (event) => {
    const step = { ArrowRight: 1, ArrowUp: 1, ArrowLeft: -1, ArrowDown: -1 }[event.key];
    if (event.key === "Escape" || event.key === "Tab") hideTip();
    if (!step) return;
    event.preventDefault();
    show((current + step + points.length) % points.length, keys);
  });
}

document.querySelectorAll("svg[data-points]").forEach(explore);
document.addEventListener("click", (event) => (event.detail && event.target.closest("svg[data-points]")) || hideTip());
