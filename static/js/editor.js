// Colours the editor of values or of a manifest, and marks the lines that the server finds fault with.

const CHECK_AFTER_MS = 400;
const MOST_COLOURED = 100_000; // characters; beyond that, typing would lag

const editor = document.querySelector(".editor");
const PLACE = new RegExp(`${editor.dataset.called ?? "Values"}, line (\\d+), column (\\d+): (.*)`, "g");
const [input, sheet] = [editor.querySelector("textarea"), editor.querySelector("pre")];
const list = document.getElementById("values-problems");
const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
let timer;
let previewed; // the text that a preview has found fault with

function draw() {
  if (input.value.length > MOST_COLOURED) return sheet.replaceChildren();
  const lines = [element("span", { className: "line" })];
  for (const token of Prism.tokenize(input.value, Prism.languages.yaml)) {
    textOf(token).split("\n").forEach((text, index) => {
      if (index) lines.push(element("span", { className: "line" }));
      lines.at(-1).append(element("span", { className: token.type ?? "", textContent: text }));
    });
  }
  lines.forEach((line) => line.append("\n"));
  sheet.replaceChildren(...lines);
}

function textOf(token) {
  return typeof token === "string" ? token : [token.content].flat().map(textOf).join("");
}

function goTo(line, column) {
  const offset = input.value.split("\n").slice(0, line - 1).reduce((sum, text) => sum + text.length + 1, column - 1);
  input.focus();
  input.setSelectionRange(offset, offset);
  sheet.children[line - 1]?.scrollIntoView({ block: "nearest" });
}

function show(places) {
  sheet.querySelectorAll(".wrong").forEach((line) => line.classList.remove("wrong"));
  input.setAttribute("aria-invalid", places.length > 0);
  list.replaceChildren();
  for (const [, line, column, message] of places) {
    const textContent = line ? `Line ${line}, column ${column}: ${message}` : message;
    (sheet.children[line - 1] ?? (line && sheet.lastChild))?.classList.add("wrong");
    const button = element("button", { type: "button", textContent, onclick: () => goTo(line ?? 1, Number(column ?? 1)) });
    list.appendChild(element("li")).append(button);
  }
}

async function check() {
  const values = input.value;
  const body = new URLSearchParams({ [input.name]: values, csrfmiddlewaretoken: input.form.csrfmiddlewaretoken.value });
  const response = await fetch(editor.dataset.check, { method: "POST", body, headers: { "HX-Request": "true" } });
  const answer = new DOMParser().parseFromString(await response.text(), "text/html").querySelector(".text")?.textContent;
  if (values !== input.value || values === previewed) return;
  const places = [...(answer ?? "").matchAll(PLACE)];
  show(places.length || !answer ? places : [[answer, undefined, undefined, answer]]);
}

input.addEventListener("input", () => {
  draw();
  previewed = undefined;
  clearTimeout(timer);
  timer = setTimeout(() => check().catch(() => {}), CHECK_AFTER_MS); // a preview reports a server that is away
});

// A preview also checks the chart's schema.
document.addEventListener("htmx:afterSwap", ({ detail }) => {
  if (detail.target.id !== "plan") return;
  const places = [...(detail.target.querySelector("[role=alert] .text")?.textContent ?? "").matchAll(PLACE)];
  if (places.length) previewed = input.value; // a check that answers later knows less
  if (places.length || detail.target.querySelector("[data-plan]")) show(places);
});

draw();
