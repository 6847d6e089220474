"""The CustomResourceDefinitions in a module's `crds` folder."""

from collections.abc import Sequence
from pathlib import Path

from modules_app.folders import files
from project.common import yaml
from project.common.errors import Invalid
from project.common.trees import Tree
from releases_app.helm import crd_specs

MAX_BYTES = 16 << 20


def read(module_folder: Path, skipped_prefixes: Sequence[str]) -> list[Tree]:
    """In the order of the files. Of two with one name the later counts, as it would once both were applied."""
    skipped = tuple(filter(None, skipped_prefixes))
    definitions = {}
    try:
        for path in files.walk(module_folder / "crds"):
            if path.suffix != ".yaml" or path.name.startswith(skipped):
                continue
            source = str(path.relative_to(module_folder.parent))
            with path.open("rb") as file:
                documents = yaml.load_all(file.read(MAX_BYTES + 1), source, MAX_BYTES)
            for number, document in enumerate(documents, 1):
                if document != {}:
                    crd_specs.validate(document, f"{source}, document {number}")
                    definitions[document["metadata"]["name"]] = document
    except OSError as error:
        raise Invalid(f"{error.filename or module_folder / 'crds'} cannot be read: {error.strerror}.") from None
    return list(definitions.values())
