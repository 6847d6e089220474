// A double click sends a form once. The server would act only once too, but a secret is shown only in the first answer.

{
  const PATIENCE_MS = 10000; // someone may have stopped the browser's request
  let leaving = new WeakSet();
  const drop = (event) => (event.preventDefault(), event.stopImmediatePropagation());

  addEventListener("click", (event) => event.detail > 1 && event.target.closest("form[method=post] button") && drop(event), { capture: true });
  addEventListener("submit", (event) => (leaving.has(event.target) || event.target.matches(".htmx-request")) && drop(event), { capture: true });
  addEventListener("submit", ({ target: form, defaultPrevented }) => {
    if (defaultPrevented || !form.matches("[method=post]")) return;
    leaving.add(form);
    setTimeout(() => leaving.delete(form), PATIENCE_MS);
  });
  addEventListener("pageshow", () => (leaving = new WeakSet()));
}
