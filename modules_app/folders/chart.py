"""A module's folder as a Helm chart."""

from pathlib import Path

from modules_app.folders import files
from project.common import yaml
from project.common.errors import TooLarge
from releases_app.helm.charts import MAX_UNPACKED_BYTES, Chart

_NOT_IN_A_BARE_CHART = ("crds", "docs", "hooks", "images", "lib")
_BARE_CHART_VERSION = "0.2.0"


def has_chart(folder: Path) -> bool:
    return (folder / "Chart.yaml").is_file() or (folder / "templates").is_dir()


def read(folder: Path, name: str) -> Chart:
    """A copy in memory, so that what is fingerprinted is what Helm gets, even while the folder is being edited."""
    is_bare = not (folder / "Chart.yaml").is_file()
    paths = files.walk(folder, lambda name: name != "venv" and not (is_bare and name in _NOT_IN_A_BARE_CHART))
    contents: dict[str, bytes] = {}
    size = 0
    for path in paths:
        if (size := size + path.stat().st_size) > MAX_UNPACKED_BYTES:
            raise TooLarge(f"{folder.name} is over {MAX_UNPACKED_BYTES >> 20} MiB, which is too large for a chart.")
        contents[path.relative_to(folder).as_posix()] = path.read_bytes()
    if is_bare:
        contents["Chart.yaml"] = yaml.dump({"apiVersion": "v2", "name": name, "version": _BARE_CHART_VERSION}).encode()
    chart = Chart(contents)
    if chart.mentions(b".Files"):
        return chart
    # No template can see them, so editing a hook need not make a revision.
    return Chart({name: data for name, data in contents.items() if not name.startswith("hooks/") and name != "enabled"})
