// Only what HTML cannot do: copying to the clipboard.
"use strict";

document.documentElement.classList.toggle("can-copy", Boolean(navigator.clipboard));

async function textOf(control) {
  if (!control.href) return document.querySelector(control.dataset.copy).textContent;
  const answer = await fetch(control.href);
  if (!answer.ok) throw new Error(answer.statusText);
  return answer.text();
}

document.addEventListener("click", async (event) => {
  const control = event.target.closest("[data-copy]");
  if (!control || !navigator.clipboard) return;
  event.preventDefault();
  try {
    await navigator.clipboard.writeText(await textOf(control));
  } catch {
    if (control.href) location.assign(control.href); // the text itself, to copy by hand
    return;
  }
  control.dataset.label ??= control.textContent;
  control.textContent = "Copied ✓";
  setTimeout(() => (control.textContent = control.dataset.label), 1500);
});

// The job was deleted, or the session has ended: the page should say so, and stop asking.
document.addEventListener("htmx:responseError", ({ detail }) => {
  if (detail.requestConfig.verb === "get" && [401, 404].includes(detail.xhr.status)) {
    location.reload();
  }
});
