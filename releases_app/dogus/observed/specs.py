"""The history of dogus' specs."""

from project.common.masking import Masker
from project.common.trees import Tree, mapping_at
from project.storage import keys
from releases_app.dogus.desired.spec import Spec
from releases_app.helm import manifests
from releases_app.specs.history import History


def diff(before: Spec | None, after: Spec) -> str:
    masker = keys.new_masker()
    return manifests.diff(*(each and masker.values(_manifest_of(each.resource)) for each in (before, after)))


def _manifest_of(resource: Tree) -> Tree:
    return {"spec": mapping_at(resource, "spec")}


def _title_of(before: Tree, after: Tree) -> str:
    old, new = before.get("version"), after.get("version")
    return f"Changed the version from {old} to {new}" if old and new and old != new else ""


SPECS = History("dogu", _manifest_of, Masker.values, _title_of)
