// Copies to the clipboard, which HTML cannot do.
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
