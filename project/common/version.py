import tomllib
from importlib import metadata
from pathlib import Path


def version() -> str:
    try:
        return metadata.version("quarterdeck")
    except metadata.PackageNotFoundError:  # a checkout
        return str(tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]["version"])
