// Nothing announces a change of a pod, an event or a log, so a page with `data-poll-seconds` asks again while it is seen.

import { refresh } from "./regions.js";

const IDLE_SECONDS = 1;
const asked = () => Number(document.querySelector("[data-poll-seconds]")?.dataset.pollSeconds);

async function poll() {
  if (asked() && !document.hidden) await refresh();
  setTimeout(poll, 1000 * (asked() || IDLE_SECONDS));
}

setTimeout(poll, 1000 * (asked() || IDLE_SECONDS));
