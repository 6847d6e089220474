// A region is an element with an id and `data-topics`. It is refreshed from `data-source`, or from the page's own
// address, and morphed in place, so focus, selection and scrolling stay as they are.

import * as session from "./session.js";
import * as staleness from "./staleness.js";
import { showTimes } from "./times.js";

const PAUSE_MS = 150;
const RETRY_MS = 2000;
const loaders = new Map();
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export const regions = () => [...document.querySelectorAll("[data-topics]")];
export const topicsOf = (region) => region.dataset.topics.split(" ").filter(Boolean);

const callbacks = {
  // What a person has opened, closed or typed in is theirs.
  beforeAttributeUpdated: (name, element) => !(name === "open" && "touched" in element.dataset) && name !== "data-touched",
  // So is the rest of such a form, which says what state it was filled from.
  beforeNodeMorphed: (old) => !old.matches?.(":is(input, select, textarea)[data-touched], form:has([name=opened_with]):has([data-touched])"),
};

function morph(region, fresh) {
  const isAtEnd = (log) => log.scrollHeight - log.scrollTop - log.clientHeight < 4;
  const scrolledBack = new Set([...region.querySelectorAll(".log")].filter((log) => !isAtEnd(log)));
  showTimes(fresh);
  Idiomorph.morph(region, fresh, { callbacks });
  htmx.process(region);
  for (const log of region.querySelectorAll(".log")) {
    if (!scrolledBack.has(log)) log.scrollTop = log.scrollHeight;
  }
}

async function load(source) {
  const headers = { "Live-Refresh": "true" };
  const response = await fetch(source || location.href, { headers, signal: AbortSignal.timeout(60000) });
  if (response.status >= 500) throw new Error(response.statusText); // keep what is shown, and try again
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (session.hasEnded(response, page)) return session.resume();
  for (const region of regions().filter((each) => (each.dataset.source ?? "") === source)) {
    const fresh = page.getElementById(region.id);
    if (!fresh) continue;
    fresh.dataset.topics = region.dataset.topics; // what is gone may come back
    morph(region, fresh);
  }
}

// One request at a time for each source, and a last one after the last change.
export async function refresh(source = "") {
  if (loaders.has(source)) return void (loaders.get(source).again = true);
  const loader = { again: true };
  loaders.set(source, loader);
  let failures = 0;
  while (loader.again) {
    loader.again = false;
    const started = performance.now();
    try {
      await load(source);
      failures = 0;
      staleness.fresh(loader);
      await sleep(Math.max(PAUSE_MS, performance.now() - started)); // a slow page is asked for less often
    } catch {
      if (failures++) staleness.stale(loader);
      loader.again = true;
      await sleep(RETRY_MS);
    }
  }
  loaders.delete(source);
}

export function refreshWhere(test) {
  new Set(regions().filter(test).map((region) => region.dataset.source ?? "")).forEach((source) => refresh(source));
}

document.addEventListener("click", (event) => event.target.closest("summary")?.parentElement.setAttribute("data-touched", ""));
document.addEventListener("input", (event) => event.target.setAttribute("data-touched", ""));
