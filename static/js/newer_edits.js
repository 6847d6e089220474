// When someone else has saved first, the server answers with the typing and their changes merged. This fills the form.

const sent = new WeakMap();

function fill(control, values) {
  if (control.type === "checkbox") control.checked = values.includes(control.value);
  else control.value = values[0] ?? "";
  control.dispatchEvent(new Event("input", { bubbles: true }));
}

const contentOf = (form) => new URLSearchParams(new FormData(form)).toString();

document.addEventListener("htmx:configRequest", ({ detail }) => {
  const form = detail.elt.closest("form");
  if (form?.elements.opened_with) sent.set(form, contentOf(form));
});

// What was typed since the form was sent is not in the answer, so that must not be put over it.
document.addEventListener("htmx:beforeSwap", ({ detail }) => {
  const form = detail.requestConfig.elt.closest("form");
  if (detail.xhr.status === 409 && sent.has(form) && sent.get(form) !== contentOf(form)) detail.shouldSwap = false;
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
