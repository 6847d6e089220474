// The search dialog: a combobox whose focus stays in the text field while the arrow keys move through the results.

import * as session from "./session.js";

const PAUSE_MS = 120;
const dialog = document.getElementById("finder");
const [form, input, list, status, more] = ["form", "input", "[role=listbox]", "[role=status]", "[data-more]"].map((each) => dialog.querySelector(each));
let asking = new AbortController();
let answered = Promise.resolve();

const chosen = () => list.querySelector("[aria-selected=true]");

function choose(option) {
  for (const each of list.children) each.setAttribute("aria-selected", each === option);
  if (!option) return input.removeAttribute("aria-activedescendant");
  input.setAttribute("aria-activedescendant", option.id);
  option.scrollIntoView({ block: "nearest" });
}

function optionFor(hit, index) {
  const option = dialog.querySelector("template").content.firstElementChild.cloneNode(true);
  Object.assign(option, { id: `finder-hit-${index}`, href: hit.url });
  for (const part of option.querySelectorAll("[data-field]")) part.textContent = hit[part.dataset.field];
  return option;
}

function show(hits, message) {
  list.replaceChildren(...hits.map(optionFor));
  list.hidden = !hits.length;
  input.setAttribute("aria-expanded", hits.length > 0);
  status.textContent = message;
  choose(list.firstElementChild);
}

async function ask(signal) {
  const query = new URLSearchParams({ q: input.value });
  more.search = query;
  await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
  try {
    const response = await fetch(`${dialog.dataset.url}?${query}`, { signal });
    if (response.status === 401) return (dialog.close(), session.resume());
    const { items = [], count, detail } = await response.json();
    const found = count ? `${count} found. Arrow keys choose, Enter opens.` : "Nothing matches. Try part of a name, or an operation's number.";
    show(items, response.ok ? found : detail);
  } catch {
    if (!signal.aborted) show([], "Quarterdeck did not answer.");
  }
}

function search() {
  asking.abort();
  asking = new AbortController();
  answered = ask(asking.signal);
}

function open() {
  if (!dialog.open) dialog.showModal();
  input.select();
  search();
}

input.addEventListener("input", search);

input.addEventListener("keydown", (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step || event.isComposing) return;
  event.preventDefault();
  const options = [...list.children];
  choose(options.at((options.indexOf(chosen()) + step) % options.length));
});

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  await answered; // a quick typist means what was typed, not what is still shown
  chosen()?.click();
});

document.addEventListener("keydown", (event) => {
  const hasControl = event.ctrlKey || event.metaKey;
  const isTyping = event.target.matches("input, textarea, select") || event.target.isContentEditable;
  if (hasControl ? event.key?.toLowerCase() !== "k" || event.shiftKey || event.altKey : event.key !== "/" || isTyping) return;
  event.preventDefault();
  open();
});

document.addEventListener("click", ({ target }) => {
  if (target.closest("[data-finds]")) open();
  else if (target === dialog || target.closest("#finder a, [data-closes]")) dialog.close();
});
