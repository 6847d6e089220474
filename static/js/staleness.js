// The notice that the page may be out of date. It shows for as long as any reason holds.

import { showTimes } from "./times.js";

const notice = document.getElementById("offline");
const reasons = new Set();
let lastInTouch = new Date();

export function stale(reason) {
  reasons.add(reason);
  notice.querySelector("time").dateTime = lastInTouch.toISOString();
  showTimes(notice);
  notice.hidden = false;
}

export function fresh(reason) {
  reasons.delete(reason);
  if (!reasons.size) [notice.hidden, lastInTouch] = [true, new Date()];
}
