// The way from a plan that could not be applied back to the editor that it came from.

const editor = () => document.querySelector("form[data-previewed]");
const LONGEST_KEPT = 1_000_000; // so that the request stays within the server's limit

function address() {
  const query = new URLSearchParams(location.search);
  query.delete("typed_for");
  return location.pathname + (query.size ? `?${query}` : "");
}

document.addEventListener("htmx:configRequest", ({ detail }) => {
  if (!detail.elt.closest("[data-plan]") || !editor()) return;
  const fields = new URLSearchParams(new FormData(editor()));
  fields.delete("csrfmiddlewaretoken");
  if (`${fields}`.length <= LONGEST_KEPT) Object.assign(detail.parameters, { typed: `${fields}`, typed_on: address() });
});

document.addEventListener("click", ({ target }) => {
  if (!target.closest("[data-preview-again]")) return;
  if (editor()) editor().requestSubmit();
  else location.reload();
});

// Hidden fields come back too, so the next preview tells of whatever was changed since the editor was first opened.
const kept = [...(document.getElementById("typed")?.content.children ?? [])];
for (const control of kept.length ? editor().elements : []) {
  if (!control.name || control.name === "csrfmiddlewaretoken") continue;
  const values = kept.filter((each) => each.name === control.name).map((each) => each.value);
  if (control.type === "checkbox") control.checked = values.includes(control.value);
  else if (values.length) control.value = values[0];
  control.dispatchEvent(new Event("input", { bubbles: true }));
}
