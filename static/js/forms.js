import { refresh } from "./regions.js";
import * as session from "./session.js";

const released = new WeakSet();

// Filters live in the address, so a filtered list can be shared and stays filtered as it updates.
function filter(form) {
  const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  history.replaceState(history.state, "", query.size ? `?${query}` : location.pathname);
  refresh();
}

document.addEventListener("input", ({ target: { form } }) => {
  if (form?.matches("[data-filter]")) filter(form);
  if (!form?.matches("[data-previewed]")) return;
  // A plan must not stay on the screen, or arrive, once it no longer matches the form.
  htmx.trigger(form, "htmx:abort");
  document.getElementById("plan").querySelector("[data-plan]")?.remove();
});

function holdBack(event) {
  const { confirm: question, filter: isFilter } = { ...event.target.dataset, ...event.submitter?.dataset };
  if (isFilter === undefined && (!question || released.has(event.target) || confirm(question))) return;
  event.preventDefault();
  event.stopPropagation();
}

// A form that htmx does not send leaves the page, and would leave its typing behind if the session has ended.
document.addEventListener("submit", async (event) => {
  const { target: form, submitter } = event;
  if (event.defaultPrevented || released.has(form) || !session.holdsTyping(form)) return;
  event.preventDefault();
  if (!(await session.stillHolds())) return;
  released.add(form);
  form.requestSubmit(submitter);
  released.delete(form);
});

// On the event's way down, since htmx sends a form as soon as the event reaches it.
document.addEventListener("submit", holdBack, { capture: true });

document.addEventListener("change", ({ target }) => target.matches("[data-submits]") && target.form.requestSubmit());

document.addEventListener("click", async ({ target }) => {
  const button = target.closest("[data-copy]");
  if (!button) return;
  const source = document.getElementById(button.dataset.copy);
  getSelection().selectAllChildren(source); // the clipboard is out of reach without TLS
  await navigator.clipboard?.writeText(source.textContent);
});

document.addEventListener("htmx:afterSwap", ({ detail }) => {
  if (!detail.requestConfig.elt.matches("[data-stays]")) detail.target.scrollIntoView({ block: "nearest" });
});
document.addEventListener("htmx:sendError", ({ detail }) => {
  detail.target.replaceChildren(document.getElementById("no-answer").content.cloneNode(true));
});
