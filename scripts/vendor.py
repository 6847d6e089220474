"""Rebuilds the vendor folders from pinned npm packages. Run `make vendor` after changing a version or an icon."""

import re
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

VENDOR = Path(__file__).resolve().parents[1] / "static" / "vendor"
TEST_VENDOR = VENDOR.parents[1] / "tests" / "browser" / "vendor"
FILES = {
    "htmx.org@2.0.11": ["dist/htmx.min.js"],
    "idiomorph@0.8.0": ["dist/idiomorph.min.js"],
    "prismjs@1.30.0": ["components/prism-core.min.js", "components/prism-yaml.min.js"],
    "@fontsource-variable/inter@5.3.2": ["files/inter-latin-wght-normal.woff2"],
    "@fontsource-variable/jetbrains-mono@5.3.1": ["files/jetbrains-mono-latin-wght-normal.woff2"],
}
TEST_FILES = {"axe-core@4.14.1": ["axe.min.js"]}
ICON_PACKAGE = "lucide-static@1.94.0"
ICONS = """
    activity arrow-right blocks book-open check chevron-right circle-arrow-up circle-check circle-dashed
    circle-minus circle-x clock copy eye eye-off flask-conical globe info key-round layout-dashboard loader-circle
    log-out package pause play power rotate-ccw rotate-cw scroll-text ship-wheel skip-forward sun-moon
    triangle-alert unplug user users webhook x
    container download file-diff heart-pulse library lock-open plus refresh-cw server shield-check test-tube trash-2
    upload workflow wrench database pencil search menu layers
"""


def fetch(package: str, paths: list[str], vendor: Path = VENDOR) -> dict[str, bytes]:
    """Also saves the package's licence."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["npm", "pack", "--silent", package], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        with tarfile.open(next(Path(folder).iterdir())) as archive:
            wanted = {f"package/{path}": path for path in [*paths, "LICENSE"]}
            found = ((member, archive.extractfile(member)) for member in archive if member.name in wanted)
            files = {wanted[member.name]: file.read() for member, file in found if file}
    (vendor / "licenses" / f"{package.rpartition('/')[2]}.txt").write_bytes(files["LICENSE"])
    return {path: files[path] for path in paths}


def sprite() -> str:
    symbols = []
    for path, svg in fetch(ICON_PACKAGE, [f"icons/{name}.svg" for name in ICONS.split()]).items():
        shapes = re.findall(r"<svg[^>]*>(.*)</svg>", svg.decode(), re.DOTALL)[0]
        symbols.append(f'<symbol id="{Path(path).stem}" viewBox="0 0 24 24">{" ".join(shapes.split())}</symbol>\n')
    return f'<svg xmlns="http://www.w3.org/2000/svg">\n{"".join(symbols)}</svg>\n'


def main() -> None:
    for vendor, files in ((VENDOR, FILES), (TEST_VENDOR, TEST_FILES)):
        shutil.rmtree(vendor, ignore_errors=True)
        (vendor / "licenses").mkdir(parents=True)
        for package, paths in files.items():
            for path, content in fetch(package, paths, vendor).items():
                (vendor / Path(path).name).write_bytes(content)
    (VENDOR / "icons.svg").write_text(sprite())


if __name__ == "__main__":
    main()
