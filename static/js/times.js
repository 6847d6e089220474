// Shows each <time> relative to now.

const UNITS = [["d", 86400], ["h", 3600], ["min", 60], ["s", 1]];

function relative(moment, isDue) {
  const seconds = (Date.now() - moment) / 1000;
  if (isDue && seconds > -1) return seconds < 30 ? "in a moment" : "as soon as possible";
  if (seconds > -1 && seconds < 5) return "just now";
  const [unit, length] = UNITS.find(([, length]) => Math.abs(seconds) >= length);
  const amount = `${Math.floor(Math.abs(seconds) / length)} ${unit}`;
  return seconds > 0 ? `${amount} ago` : `in ${amount}`;
}

export function showTimes(root = document) {
  for (const time of root.querySelectorAll("time[datetime]")) {
    const text = relative(Date.parse(time.dateTime), "due" in time.dataset);
    if (time.textContent !== text) time.textContent = text;
  }
}
