import "./finder.js";
import "./forms.js";
import "./newer_edits.js";
import "./polling.js";
import "./typed_forms.js";
import { connect } from "./socket.js";
import { showTimes } from "./times.js";

showTimes();
setInterval(showTimes, 1000);
document.querySelectorAll(".log").forEach((log) => (log.scrollTop = log.scrollHeight));
document.querySelector("[data-menu]").addEventListener("click", ({ currentTarget: menu }) => {
  menu.setAttribute("aria-expanded", menu.getAttribute("aria-expanded") === "false");
});
connect();
