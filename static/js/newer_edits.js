// When someone else has saved first, the server answers with the typing and their changes merged. This fills the form.

import { isBack } from "./session.js";

const sent = new WeakMap();

function fill(control, values) {
  if (control.type === "checkbox") control.checked = values.includes(control.value);
  else control.value = values[0] ?? "";
  control.dispatchEvent(new Event("input", { bubbles: true }));
}

const contentOf = (form) => new URLSearchParams(new FormData(form)).toString();

document.addEventListener("htmx:configRequest", (event) => {
  const form = event.detail.elt.closest("form");
  if (event.detail.verb !== "post" || !form?.elements.opened_with) return;
  if (!form.reportValidity()) event.preventDefault(); // htmx checks nothing for a button that sends by itself
  sent.set(form, contentOf(form));
});

// After Back, the browser puts the old typing into a fresh page. The form must then say what that typing began from.
const placeOf = (form) => `opened_with ${form.getAttribute("action")}`;

document.addEventListener("input", ({ target: { form } }) => {
  const seal = form?.elements.opened_with?.value;
  if (seal && history.state?.[placeOf(form)] !== seal) history.replaceState({ ...history.state, [placeOf(form)]: seal }, "");
});

if (isBack) {
  for (const input of document.getElementsByName("opened_with")) input.value = history.state?.[placeOf(input.form)] ?? input.value;
}

// What was typed since the form was sent is not in the answer, so that must not be put over it.
document.addEventListener("htmx:beforeSwap", ({ detail }) => {
  const form = detail.requestConfig.elt.closest("form");
  const isMerge = sent.has(form) && detail.serverResponse.includes("data-newer-edit");
  if (isMerge && sent.get(form) !== contentOf(form)) detail.shouldSwap = false;
});

document.addEventListener("htmx:afterSwap", ({ detail }) => {
  const [notice, form] = [detail.target.querySelector("[data-newer-edit]"), detail.requestConfig.elt.closest("form")];
  const merged = notice?.querySelector("template");
  if (!merged) return;
  merged.remove();
  for (const field of merged.content.children) {
    const values = [...field.children].map((each) => each.value);
    for (const control of form.elements) if (control.name === field.name) fill(control, values);
  }
  form.querySelector("[data-until-merged]")?.remove();
  if (!form.id) form.id = `edited-${[...document.forms].indexOf(form)}`;
  notice.querySelector("[required]")?.setAttribute("form", form.id);
});
