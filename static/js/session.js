// Keeps typing over an ended session. The page is taken out of the document and stays in this tab's memory, never in the
// browser's storage. It comes back when the same person has logged in, here or in another tab. For anyone else it is lost.

const LOOK_MS = 2000;
const { person } = document.documentElement.dataset;
const login = document.body.dataset.login;
const typedIn = new WeakSet();
const csrfCookie = () => document.cookie.match(/quarterdeck_csrf=(\w+)/)?.[1];
let cookie = csrfCookie();
let resuming;

export const holdsTyping = (form) => typedIn.has(form);

// The login page names whoever is logged in, and has the current CSRF token.
async function look(options) {
  const response = await fetch(login, { signal: AbortSignal.timeout(30000), ...options });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!page.forms.length) throw new Error(response.statusText);
  return { page, who: page.documentElement.dataset.person, token: page.forms[0].csrfmiddlewaretoken.value };
}

// A login replaces the CSRF cookie. Otherwise a form keeps its token, by which the server knows a repeat.
function takeToken({ token }) {
  cookie = csrfCookie();
  document.getElementsByName("csrfmiddlewaretoken").forEach((input) => (input.value = token));
}

export function hasEnded(response, page) {
  return response.redirected || ![person, undefined, ""].includes(page.documentElement.dataset.person);
}

// Asks the server. Only a sure no counts.
export async function stillHolds() {
  const seen = await look().catch(() => null);
  if (seen && seen.who !== person) return void resume();
  if (seen && cookie !== csrfCookie()) takeToken(seen);
  return true;
}

// Settles once the page is back.
export function resume() {
  if (resuming) return resuming;
  if (![...document.forms].some(holdsTyping)) return new Promise(() => location.reload());
  return (resuming = awayUntilLogin().finally(() => (resuming = null)));
}

async function awayUntilLogin() {
  const { body, title, activeElement } = document;
  const [children, top, notice] = [[...body.children], scrollY, document.getElementById("typing-kept").content];
  const scrolled = [...body.querySelectorAll(".editor, textarea")].map((each) => [each, each.scrollTop]);
  body.replaceChildren();
  body.classList.add("alone");
  const seen = await loggedIn(notice);
  if (seen.who !== person) return new Promise(() => location.replace(login.replace(/login$/, "")));
  body.replaceChildren(...children);
  body.classList.remove("alone");
  document.title = title;
  takeToken(seen);
  activeElement.focus();
  for (const [each, scrollTop] of scrolled) each.scrollTop = scrollTop;
  scrollTo(0, top);
}

function loggedIn(notice) {
  return new Promise((resolve) => {
    let isOver = false;

    function take(seen, isAnswer) {
      if (isOver) return;
      if (seen.who) return (isOver = true), clearInterval(timer), resolve(seen);
      if (isAnswer || !document.forms.length) show(seen.page);
      takeToken(seen);
    }

    function show(page) {
      const form = page.forms[0];
      document.title = page.title;
      document.body.replaceChildren(page.querySelector("main"));
      form.querySelector("h1").after(notice.cloneNode(true));
      form.elements.next.value = login;
      form.querySelector("#provider")?.setAttribute("target", "_blank"); // this tab must stay
      form.elements.username.focus();
      form.addEventListener("submit", async (event) => {
        event.preventDefault();
        form.classList.add("htmx-request");
        const seen = await look({ method: "POST", body: new URLSearchParams(new FormData(form)) }).catch(() => null);
        form.classList.remove("htmx-request");
        if (seen) take(seen, true);
      });
    }

    // Not during a login, which replaces the CSRF cookie.
    const poll = () => document.hidden || document.querySelector(".htmx-request") || look().then(take, () => {});
    const timer = setInterval(poll, LOOK_MS);
    poll();
  });
}

document.addEventListener("input", ({ target: { form } }) => {
  if (!form?.matches("body:not(.alone) [method=post]") || typedIn.has(form)) return;
  typedIn.add(form);
  history.replaceState({ ...history.state, person }, "");
});

// After Back, the browser would fill the forms with what the person before has typed.
export const isBack = performance.getEntriesByType("navigation")[0]?.type === "back_forward";
const isAnothers = isBack && (history.state?.person ?? person) !== person;
if (!isBack || isAnothers) history.replaceState(null, "");
if (isAnothers) location.replace(location.pathname + location.search);

document.addEventListener("htmx:beforeOnLoad", (event) => {
  const { status } = event.detail.xhr;
  if (status === 403) stillHolds(); // a login in another tab has replaced the CSRF cookie
  if (status !== 401) return;
  event.preventDefault();
  resume();
});
