// Sends a form only once the service would take it, so that nothing typed or attached is lost.
"use strict";

const SESSION_TIMEOUT_MS = 10_000;
const DOUBLE_CLICK_MS = 2_000;
const UNREACHABLE = "The service cannot be reached, so nothing was sent. Try again when it is back.";

const say = (trouble) => (document.querySelector("#trouble").textContent = trouble);

async function formIn(answer) {
  const page = new DOMParser().parseFromString(await answer.text(), "text/html");
  const heading = page.querySelector("h1"); // the form joins a page that has its own
  heading?.replaceWith(Object.assign(page.createElement("h2"), { textContent: heading.textContent }));
  return page.querySelector("main form") ?? page.forms[0];
}

// Gives every form the present CSRF key. Returns the header's account box, or null if signed out.
async function refreshSession() {
  const answer = await fetch("/session", { signal: AbortSignal.timeout(SESSION_TIMEOUT_MS) });
  if (!answer.ok && answer.status !== 401) throw new Error(answer.statusText);
  const account = answer.ok ? await formIn(answer) : null;
  const key = account?.elements.csrf.value ?? "";
  for (const field of document.getElementsByName("csrf")) field.value = key;
  return account;
}

// Shows the sign-in page's form in a dialog. Resolves to whether it succeeded.
async function signIn() {
  const dialog = document.createElement("dialog");
  dialog.setAttribute("closedby", "any");
  dialog.append(await formIn(await fetch("/login")));
  dialog.addEventListener("submit", async (event) => {
    event.preventDefault();
    try {
      const body = new FormData(event.target);
      const answer = await fetch("/login", { method: "POST", body, redirect: "manual" });
      if (answer.status === 401) {
        dialog.replaceChildren(await formIn(answer));
        return dialog.querySelector("[autofocus]").focus();
      }
      document.querySelector(".account").replaceChildren((await refreshSession()) ?? "");
      document.querySelector(".notice:has([data-signs-in])")?.remove();
      dialog.close("done");
    } catch {
      say(UNREACHABLE);
    }
  });
  document.body.append(dialog);
  dialog.showModal();
  await new Promise((resolve) => dialog.addEventListener("close", resolve));
  dialog.remove();
  return dialog.returnValue === "done";
}

document.addEventListener("click", async (event) => {
  const form = document.querySelector("main form[method=post]:has([name=csrf])");
  if (!form || !event.target.closest("[data-signs-in]")) return;
  event.preventDefault();
  if (await signIn().catch(() => void say(UNREACHABLE))) {
    form.dispatchEvent(new Event("input")); // for the preview
  }
});

let cleared = null; // the form that is being sent for real
document.addEventListener("submit", async (event) => {
  const { target: form, submitter } = event;
  if (!form.elements.csrf || form === cleared) return;
  event.preventDefault();
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  const signsOut = "signsOut" in form.dataset;
  let pause = 0;
  try {
    const isSignedIn = (await refreshSession()) || (!signsOut && (await signIn()));
    say("");
    if (signsOut) sessionStorage.clear();
    if (isSignedIn) {
      cleared = form;
      form.requestSubmit(submitter);
      pause = DOUBLE_CLICK_MS;
    } else if (signsOut) {
      location.assign("/");
    }
  } catch {
    say(UNREACHABLE);
  }
  cleared = null;
  setTimeout(() => (form.ariaBusy = null), pause);
});

// A body over the limit is refused unread, so the service could give nothing of it back.
document.addEventListener("change", ({ target: { form, type } }) => {
  if (type !== "file" || !form.dataset.mostBytes) return;
  const parts = [...new FormData(form).values()];
  const most = Number(form.dataset.mostBytes);
  const isOver = new Blob(parts).size + 500 * parts.length > most; // each part has a header
  for (const input of form.querySelectorAll("[type=file]")) {
    const advice = `The files are over ${most >> 20} MB. Attach less.`;
    input.setCustomValidity(isOver && input.files.length ? advice : "");
    input.reportValidity();
  }
});
