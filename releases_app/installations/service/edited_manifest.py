"""An installation's manifest as its editor holds it, and who has changed it since."""

import re
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime

from project.clusters import access
from project.clusters.models import DEFAULT
from project.common import yaml
from project.common.targets import Target
from project.common.trees import ABSENT, Tree, mappings_at
from project.common.yaml_merge import Difference
from project.operations.models import Operation
from project.storage.transactions import storable
from project.web import authorship
from project.web.authorship import Author
from project.web.form_fields import Posted, Yaml, typed
from project.web.newer_edits import State
from releases_app.installations import crd, resources
from releases_app.installations.desired.manifest.model import KIND
from releases_app.installations.operations.delete import DELETE
from releases_app.installations.operations.requests import InstallationRequest
from releases_app.installations.operations.rollout import ROLLOUT
from releases_app.installations.service import queries
from releases_app.specs.history import OUR_MANAGER

_BEFORE_A_DOCUMENT = re.compile(r"(?m)^(?=---(?:\s|$))")
_IS_INSTALLATION = re.compile(rf"(?m)^kind:\s*[\"']?{KIND}\b")


class Manifest(Yaml):
    """Templates may have been typed around the installation, as further documents."""

    def merge(self, before: str, posted: Posted) -> tuple[Posted, list[Difference]]:
        documents = _BEFORE_A_DOCUMENT.split(typed(posted))
        place = next((n for n, text in enumerate(documents) if _IS_INSTALLATION.search(text)), None)
        if not (before and self.value):
            was, now = ("exists" if text else ABSENT for text in (before, self.value))
            return posted, [Difference("The installation", was, now, clashes=True)]
        if place is None:
            found = super().merge(before, [before])[1]
            return posted, [replace(each, clashes=True) for each in found]
        yaml.load_all(typed(posted), self.label)  # so that a mistake is reported with its line in the whole text
        (text,), found = super().merge(before, [documents[place]])
        documents[place] = f"---\n{text}" if place and not text.startswith("---") else text
        return ["".join(documents)], found


def state(manifest: Tree | None, authors_since: Callable[[datetime], list[Author]] = lambda since: []) -> State:
    text = yaml.dump(queries.masked(manifest)) if manifest else ""
    return State({"manifest": Manifest("The manifest", text)}, authors_since)


def in_cluster(namespace: str, name: str) -> State:
    access.require_namespace(DEFAULT, namespace)
    live = access.client(DEFAULT).find(crd.path(namespace, name))
    return state(
        live and resources.manifest_of(live),
        lambda since: _authors(Target.installation(namespace, name).key, live, since),
    )


def _authors(target: str, live: Tree | None, since: datetime) -> list[Author]:
    asked = Operation.objects.filter(target=target)
    found = authorship.requesters(asked.filter(kind=ROLLOUT.name), "apply", since)
    found = [
        each for each in found if not InstallationRequest.read(asked.get(id=each.operation_id or 0).request).restarts
    ]
    found += authorship.requesters(asked.filter(kind=DELETE.name), "release", since)
    for entry in mappings_at(live, "metadata", "managedFields"):
        if entry.get("time") and not entry.get("subresource") and entry.get("manager") != OUR_MANAGER:
            manager, at = storable(str(entry.get("manager", "")), 200), datetime.fromisoformat(entry["time"])
            if at >= since.replace(microsecond=0):
                found.append(Author.of(authorship.OUTSIDE, manager, at))
    return sorted(found, key=lambda author: author.at)
