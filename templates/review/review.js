"use strict";
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const filters = document.getElementById("filters");
const cases = all("article");
const saved = document.getElementById("saved");

// What a run takes for no finding, and the longest that it reads.
const PLACEHOLDER = /^(([^\p{L}\p{N}]|0)*|#[\p{L}\p{N}_/]+[!?]?|n\/?a|nan|null|pending|tbd|to ?do)$/iu;
const MOST_CHARACTERS = 5000;

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const tidied = (text) => text.value.normalize().replace(/\p{Cf}/gu, "").trim();
const inWords = ({ text }) => !PLACEHOLDER.test(tidied(text));
const excess = ({ text }) => Math.max([...text.value.trim()].length - MOST_CHARACTERS, 0);
const isFinding = (form) => inWords(form) && !excess(form);

// Each form is kept under a key of its own, so that two tabs do not undo each other's work.
const forms = cases.flatMap((article) =>
  all("fieldset", article).map((box, place) => ({
    article,
    box,
    key: `validator ${document.body.dataset.report} ${article.id} ${place}`,
    cause: box.querySelector("select"),
    text: box.querySelector("textarea"),
  })),
);
const formsOf = new Map(cases.map((article) => [article, []]));
for (const form of forms) formsOf.get(form.article).push(form);

function withStorage(use) {
  try {
    use(localStorage);
  } catch {
    document.getElementById("unkept").hidden = false;
  }
}

function faultOf(form) {
  if (excess(form)) return `This is ${counted(excess(form), "character")} too long. Shorten it: a run reads at most 5,000.`;
  if (inWords(form)) return "";
  if (form.text.value.trim()) return "This is only a placeholder, so the case stays open. Write what you found in words.";
  return form.cause.value && "A cause counts only with a finding in words, so the case stays open.";
}

function show(form) {
  const { box, cause, text } = form;
  box.querySelector(".typed").textContent = inWords(form) ? [cause.value, text.value].filter(Boolean).join(": ") : "";
  box.querySelector(".hint").textContent = faultOf(form);
}

function restore() {
  for (const form of forms) {
    withStorage((storage) => {
      const kept = JSON.parse(storage.getItem(form.key));
      if (kept) [form.cause.value, form.text.value] = kept;
    });
    show(form);
  }
  count();
}

// A flag needs a finding of its own kind. Any finding explains a changed call.
function isReviewed(article) {
  const own = formsOf.get(article);
  const written = own.filter(isFinding).map(({ box }) => box);
  const kinds = [...written, ...all(".declared", article)].map((one) => one.dataset.kind);
  return own.every(({ box }) => (box.dataset.kind ? kinds.includes(box.dataset.kind) : kinds.length));
}

function count() {
  const shown = cases.filter((article) => !article.hidden).length;
  const done = cases.filter(isReviewed).length;
  document.getElementById("count").value = `${shown} of ${cases.length} shown, ${done} with a finding`;
}

function filterInWords({ scanner, task, text, open }) {
  const parts = [
    scanner && `scanner ${scanner}`,
    task && `task ${filters.elements.task.selectedOptions[0].text}`,
    text.trim() && `ids with “${text.trim()}”`,
    open && "cases without a finding",
  ].filter(Boolean);
  return parts.length ? `Filter: ${parts.join(", ")}.` : "";
}

// A finding is on the whole case, so a case that is shown keeps all its reasons, and loses only pictures.
function filter() {
  const chosen = Object.fromEntries(new FormData(filters));
  const { scanner, task, text, open } = chosen;
  const matches = (part) => {
    const about = JSON.parse(part.dataset.about);
    return (!scanner || about.scanners.includes(scanner)) && (!task || !about.task || about.task === task);
  };
  for (const article of cases) {
    const pictures = all(".scans, .task", article);
    for (const part of pictures) part.hidden = !matches(part);
    const leftOut = pictures.some((part) => part.hidden) ? " It hides some of this slide's pictures." : "";
    article.querySelector(".filtered").textContent = filterInWords(chosen) + leftOut;
    const { slide, patient } = article.dataset;
    article.hidden =
      Boolean((scanner || task) && !all("li", article).some(matches)) ||
      !`${slide} ${patient} ${article.id}`.toLowerCase().includes(text.trim().toLowerCase()) ||
      Boolean(open && isReviewed(article));
  }
  count();
}

// An apostrophe keeps a spreadsheet from running a cell as a formula. The run takes it off again.
function cell(text) {
  const inert = /^'*\s*[=+\-@＝＋－＠]/.test(text) ? `'${text}` : text;
  return /[",;\r\n]/.test(inert) ? `"${inert.replaceAll('"', '""')}"` : inert;
}

function save() {
  const rows = forms
    .filter(inWords)
    .map(({ article, box, cause, text }) => [article.dataset.slide, article.id, box.dataset.kind, cause.value, text.value.trim()]);
  const lines = [["slide_id", "case", "kind", "cause", "finding"], ...rows].map((row) => `${row.map(cell).join(",")}\r\n`);
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(["\ufeff", ...lines], { type: "text/csv" }));
  link.download = "findings.csv";
  link.click();
  saved.textContent = savedInWords(rows.length);
}

function savedInWords(findings) {
  const slides = (some) => [...new Set(some.map(({ article }) => article.dataset.slide))].join(", ");
  const long = slides(forms.filter((form) => inWords(form) && excess(form)));
  const unfinished = slides(forms.filter((form) => !inWords(form) && faultOf(form)));
  return [
    findings ? `Saved ${counted(findings, "finding")} in findings.csv.` : "Saved an empty findings.csv: there are no findings yet.",
    unfinished && `Left out, for want of a finding in words: ${unfinished}.`,
    long && `A run will refuse the file until you shorten the finding for ${long}.`,
  ].filter(Boolean).join(" ");
}

// Cases out of view have only a guessed height, so the browser's own memory of the place would lead to another case.
function keepPlace() {
  const inView = (element) => {
    const { top, bottom } = element.getBoundingClientRect();
    return bottom > filters.offsetHeight && top < innerHeight;
  };
  const form = forms.find(({ box }) => box.contains(document.activeElement) && inView(box));
  history.replaceState({ form: form?.key, case: scrollY ? cases.find(inView)?.id : null }, "");
}

function returnToPlace() {
  const form = forms.find(({ key }) => key === history.state?.form);
  const article = form?.article ?? document.getElementById(history.state?.case);
  if (!article) return;
  article.style.contentVisibility = "visible";
  (form?.box ?? article).scrollIntoView({ block: form ? "center" : "start" });
  form?.text.focus({ preventScroll: true });
}

for (const form of forms) {
  form.box.addEventListener("input", () => {
    withStorage((storage) => storage.setItem(form.key, JSON.stringify([form.cause.value, form.text.value])));
    saved.textContent = "";
    show(form);
    count();
  });
  form.box.addEventListener("focusin", () => history.replaceState({ form: form.key }, ""));
}
for (const button of all(".blink")) {
  button.addEventListener("click", () => {
    button.setAttribute("aria-pressed", button.closest(".scans").classList.toggle("blinking"));
  });
}
filters.addEventListener("input", filter);
filters.addEventListener("submit", (event) => event.preventDefault());
for (const button of all(".save")) button.addEventListener("click", save);
addEventListener("keydown", (event) => {
  if (!(event.ctrlKey || event.metaKey) || event.key.toLowerCase() !== "s") return;
  event.preventDefault();
  save();
});
saved.addEventListener("click", () => (saved.textContent = ""));
addEventListener("storage", restore);
addEventListener("scrollend", keepPlace);
new ResizeObserver(() => document.documentElement.style.setProperty("--bar", `${filters.offsetHeight}px`)).observe(filters);
history.scrollRestoration = "manual";
restore();
returnToPlace();
