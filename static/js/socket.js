// The page's one WebSocket. It carries topic names only; the regions that show them are then fetched again.

import { refreshWhere, regions, topicsOf } from "./regions.js";
import * as session from "./session.js";
import { fresh, stale } from "./staleness.js";

const HEARTBEAT_MS = 15000;
const ANSWER_MS = 10000;
const LOGGED_OUT = 4401;
const everything = (region) => topicsOf(region).length > 0;
let failures = 0;
let missed = false;
let probe = () => {};

function refreshIfSeen(test) {
  if (document.hidden) missed = true;
  else refreshWhere(test);
}

export function connect() {
  const socket = new WebSocket(new URL(document.body.dataset.socket, location.href.replace(/^http/, "ws")));
  let subscribed = false;
  let deadline = setTimeout(lost, ANSWER_MS);
  const subscribe = () => socket.send(JSON.stringify({ topics: [...new Set(regions().flatMap(topicsOf))] }));
  const heartbeat = setInterval(() => {
    probe();
    refreshIfSeen((region) => "source" in region.dataset); // a controller that has died announces nothing
  }, HEARTBEAT_MS);

  // A socket that a proxy or a sleeping laptop has dropped still looks open. Only a missing answer tells.
  probe = () => {
    if (deadline) return;
    deadline = setTimeout(lost, ANSWER_MS);
    subscribe();
  };

  function lost(closing) {
    clearInterval(heartbeat);
    clearTimeout(deadline);
    probe = () => {};
    socket.onopen = socket.onclose = socket.onmessage = null;
    socket.close();
    delete document.body.dataset.live;
    if (closing?.code === LOGGED_OUT) return void session.resume().then(connect);
    if (failures || !closing) stale("socket"); // one clean close is mended before anyone could read the notice
    if (failures) refreshIfSeen(everything); // a proxy may pass requests but no sockets
    setTimeout(connect, Math.min(300 * 2 ** failures++, 5000));
  }

  socket.onopen = subscribe;
  socket.onclose = lost;
  socket.onmessage = ({ data }) => {
    const { changed } = JSON.parse(data);
    if (changed) return refreshIfSeen((region) => topicsOf(region).some((topic) => changed.includes(topic)));
    deadline = clearTimeout(deadline);
    fresh("socket");
    if (subscribed) return;
    [subscribed, failures, document.body.dataset.live] = [true, 0, ""];
    refreshIfSeen(everything); // for what changed before the subscription
  };
}

for (const change of ["online", "offline"]) addEventListener(change, () => probe());

document.addEventListener("visibilitychange", () => {
  if (document.hidden) return;
  probe();
  if (missed) refreshWhere(everything);
  missed = false;
});
