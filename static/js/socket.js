// The page's one WebSocket. It carries topic names only; the regions that show them are then fetched again.

import { refreshWhere, regions, topicsOf } from "./regions.js";

const HEARTBEAT_MS = 15000;
const LOGGED_OUT = 4401;
const offline = document.getElementById("offline");
const everything = (region) => topicsOf(region).length > 0;
let failures = 0;
let missed = false;

function refreshIfSeen(test) {
  if (document.hidden) missed = true;
  else refreshWhere(test);
}

export function connect() {
  const socket = new WebSocket(new URL(document.body.dataset.socket, location.href.replace(/^http/, "ws")));
  let answered = false;
  let subscribed = false;
  const subscribe = () => socket.send(JSON.stringify({ topics: [...new Set(regions().flatMap(topicsOf))] }));
  const heartbeat = setInterval(() => {
    if (!answered) return lost();
    answered = false;
    subscribe();
    refreshIfSeen((region) => "source" in region.dataset); // a controller that has died announces nothing
  }, HEARTBEAT_MS);

  function lost(event) {
    clearInterval(heartbeat);
    socket.onclose = socket.onmessage = null;
    socket.close();
    if (event?.code === LOGGED_OUT) return location.reload();
    delete document.body.dataset.live;
    offline.hidden = failures === 0;
    if (failures) refreshIfSeen(everything); // a proxy may pass requests but no sockets
    setTimeout(connect, Math.min(300 * 2 ** failures++, 5000));
  }

  socket.onopen = subscribe;
  socket.onclose = lost;
  socket.onmessage = ({ data }) => {
    const { changed } = JSON.parse(data);
    if (changed) return refreshIfSeen((region) => topicsOf(region).some((topic) => changed.includes(topic)));
    answered = true;
    if (subscribed) return;
    [subscribed, failures, offline.hidden, document.body.dataset.live] = [true, 0, true, ""];
    refreshIfSeen(everything); // for what changed before the subscription
  };
}

document.addEventListener("visibilitychange", () => {
  if (!missed || document.hidden) return;
  missed = false;
  refreshWhere(everything);
});
