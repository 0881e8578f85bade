"use strict";
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const filters = document.getElementById("filters");
const cases = all("article");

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

function withStorage(use) {
  try {
    use(localStorage);
  } catch {
    document.getElementById("unkept").hidden = false;
  }
}

function show({ box, cause, text }) {
  box.querySelector(".typed").textContent = [cause.value, text.value].filter(Boolean).join(": ");
  box.querySelector(".hint").hidden = !cause.value || Boolean(text.value.trim());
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
  const written = all("fieldset", article).filter((box) => box.querySelector("textarea").value.trim());
  const kinds = [...written, ...all(".declared", article)].map((one) => one.dataset.kind);
  return all("fieldset", article).every(({ dataset: { kind } }) => (kind ? kinds.includes(kind) : kinds.length));
}

function count() {
  const shown = cases.filter((article) => !article.hidden).length;
  const done = cases.filter(isReviewed).length;
  document.getElementById("count").value = `${shown} of ${cases.length} shown, ${done} with a finding`;
}

function filter() {
  const { scanner, task, text, open } = Object.fromEntries(new FormData(filters));
  for (const article of cases) {
    for (const part of all("[data-about]", article)) {
      const about = JSON.parse(part.dataset.about);
      part.hidden = Boolean((scanner && !about.scanners.includes(scanner)) || (task && about.task && about.task !== task));
    }
    article.hidden =
      Boolean((scanner || task) && !article.querySelector("li:not([hidden])")) ||
      !`${article.dataset.slide} ${article.id}`.toLowerCase().includes(text.trim().toLowerCase()) ||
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
    .filter(({ cause, text }) => cause.value || text.value.trim())
    .map(({ article, box, cause, text }) => [article.dataset.slide, article.id, box.dataset.kind, cause.value, text.value.trim()]);
  const lines = [["slide_id", "case", "kind", "cause", "finding"], ...rows].map((row) => `${row.map(cell).join(",")}\r\n`);
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(["\ufeff", ...lines], { type: "text/csv" }));
  link.download = "findings.csv";
  link.click();
}

for (const form of forms) {
  form.box.addEventListener("input", () => {
    withStorage((storage) => storage.setItem(form.key, JSON.stringify([form.cause.value, form.text.value])));
    show(form);
    count();
  });
}
for (const button of all(".blink")) {
  button.addEventListener("click", () => {
    button.setAttribute("aria-pressed", button.closest(".scans").classList.toggle("blinking"));
  });
}
filters.addEventListener("input", filter);
filters.addEventListener("submit", (event) => event.preventDefault());
document.getElementById("save").addEventListener("click", save);
addEventListener("storage", restore);
restore();
