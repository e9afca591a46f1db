// The form for a new job: its live preview, and the text that the tab keeps for Back or a reload.
"use strict";

const form = document.querySelector("form[data-draft]");
const preview = document.querySelector("#preview");
const upload = form.elements.files;
document.documentElement.classList.add("scripts"); // "Review" then appears with the preview

function showError(place, message) {
  if (place.textContent !== message) place.textContent = message;
  document.getElementById(place.dataset.errorOf).ariaInvalid = message ? "true" : null;
}

form.addEventListener("input", ({ target }) => {
  const place = target.closest?.(".field")?.querySelector("[data-error-of]");
  if (place) showError(place, "");
});

let sentFiles = [];
preview.addEventListener("htmx:beforeRequest", (event) => {
  if (!form.elements.csrf.value || !upload.validity.valid) event.preventDefault();
  sentFiles = [...upload.files];
});
// The service now keeps the files that the preview sent, and lists them, so none is sent twice.
document.addEventListener("htmx:oobAfterSwap", () => {
  if ([...upload.files].every((file) => sentFiles.includes(file))) upload.value = "";
});
preview.addEventListener("htmx:afterSwap", () => {
  const found = [...preview.querySelectorAll("[data-about]")];
  for (const place of form.querySelectorAll("[data-error-of]")) {
    const error = found.find((one) => one.dataset.about === place.dataset.errorOf);
    showError(place, error?.textContent ?? "");
  }
});
// An old preview must not pass for the present one.
for (const name of ["htmx:responseError", "htmx:sendError"]) {
  preview.addEventListener(name, () => (preview.innerHTML = "<p>There is no preview now.</p>"));
}

// The pages are never cached, so the tab keeps the text. Only the same session gets it back, or
// the session that begins after it was typed.
const place = `draft ${location.pathname}${location.search}`;
const fields = form.querySelectorAll("textarea, select, input:not([type]), [name^='keep:']");
const valueOf = (field) => (field.type === "checkbox" ? field.checked : field.value);
const saved = JSON.parse(sessionStorage.getItem(place));
const isReturn = performance.getEntriesByType("navigation")[0].type !== "navigate";
if (saved && (!saved.session || (isReturn && saved.session === form.elements.csrf.value))) {
  for (const field of fields) {
    if (!(field.name in saved.values) || valueOf(field) === saved.values[field.name]) continue;
    field[field.type === "checkbox" ? "checked" : "value"] = saved.values[field.name];
    for (let fold = field; (fold = fold.parentElement.closest("details")); ) fold.open = true;
  }
  addEventListener("load", () => form.dispatchEvent(new Event("input")));
} else {
  sessionStorage.removeItem(place);
}

function save() {
  const values = Object.fromEntries([...fields].map((field) => [field.name, valueOf(field)]));
  try {
    sessionStorage.setItem(place, JSON.stringify({ values, session: form.elements.csrf.value }));
  } catch {
    sessionStorage.clear(); // it is full
  }
}
form.addEventListener("input", save);
form.addEventListener("formdata", save); // by now the sender may have signed in
document.addEventListener("focusin", ({ target }) => target.closest("dialog") && save());
