// Loaded before the first paint, so a chosen theme never flashes.
document.documentElement.dataset.theme = localStorage.getItem("quarterdeck-theme") ?? "system";

document.addEventListener("click", (event) => {
  if (!event.target.closest("[data-switch-theme]")) return;
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const opposite = system === "dark" ? "light" : "dark";
  root.dataset.theme = root.dataset.theme === opposite ? "system" : opposite;
  localStorage.setItem("quarterdeck-theme", root.dataset.theme);
});
