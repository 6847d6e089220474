"""What axe-core finds on a page in either theme, whether its texts are whole, and whether it fits a phone."""

from pathlib import Path

AXE = Path(__file__).parent / "vendor" / "axe.min.js"
PHONE = {"width": 375, "height": 740}

_RUN_AXE = """async ([theme, only]) => {
  document.documentElement.dataset.theme = theme;
  const options = { resultTypes: ["violations"], preload: false, ...(only && { runOnly: only }) };
  const { violations } = await axe.run(document, options);
  return violations
    .filter((rule) => ["serious", "critical"].includes(rule.impact))
    .map((rule) => `${theme}, ${rule.id}: ${rule.nodes.slice(0, 3).map((it) => it.html.slice(0, 140)).join(" | ")}`);
}"""
# Outside what a user or a program wrote: backticks, and sentences that lack their last word.
_ODD_TEXTS = """() => {
  const page = document.body.cloneNode(true);
  page.querySelectorAll("time, code, .code, .log, textarea, pre.padded").forEach((it) => it.replaceWith("…"));
  return page.textContent.match(/.{0,30}(`|\\w:? [.,](\\s|$)).{0,30}/g) ?? [];
}"""
_EXCESS_WIDTH = "document.documentElement.scrollWidth - document.documentElement.clientWidth"


def findings(page):
    """All rules at phone width in light; in dark, those that colour or a wider page can break."""
    wide = page.viewport_size
    page.evaluate(AXE.read_text())  # as a script element, the content security policy would refuse it
    found = page.evaluate(_RUN_AXE, ["dark", ["color-contrast", "link-in-text-block", "link-name", "button-name"]])
    found += page.evaluate(_ODD_TEXTS)
    page.set_viewport_size(PHONE)
    found += page.evaluate(_RUN_AXE, ["light", None])
    if (excess := page.evaluate(_EXCESS_WIDTH)) > 0:
        found.append(f"{excess} pixels too wide for a phone")
    page.set_viewport_size(wide)
    return found
