import { refresh } from "./regions.js";

// Filters live in the address, so a filtered list can be shared and stays filtered as it updates.
function filter(form) {
  const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  history.replaceState(null, "", query.size ? `?${query}` : location.pathname);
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
  if (isFilter === undefined && (!question || confirm(question))) return;
  event.preventDefault();
  event.stopPropagation();
}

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
