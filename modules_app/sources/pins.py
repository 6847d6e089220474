"""The cluster's record of each source: the version that is installed, and those before it."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

from django.conf import settings
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from modules_app.config import places
from modules_app.models import InstalledVersion
from modules_app.sources.remote import REVISION
from project.clusters import access
from project.common.errors import Conflict
from project.common.trees import Tree
from project.kube import writes
from project.kube.state import StateObject

CONFIG_MAP = "quarterdeck-module-sources"
KEPT = 100


class Pin(BaseModel):
    """A version with the content that it had. Its fields become paths and arguments, and others can edit them."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    version: Annotated[str, Field(max_length=200)]
    kind: str
    revision: Annotated[str, Field(pattern=r"^(sha256:)?[0-9a-f]{40,64}$")]
    digest: Annotated[str, Field(pattern=r"^sha256:[0-9a-f]{64}$")]  # of its files
    # Once it is installed.
    by: str = ""
    at: AwareDatetime | None = None
    operation: str = ""  # its uid, since a new database counts from 1 again

    @property
    def short_revision(self) -> str:
        return self.revision[: 19 if ":" in self.revision else 12]

    @property
    def label(self) -> str:
        return self.short_revision if self.kind == REVISION else f"{self.version} ({self.short_revision})"

    def is_same(self, other: "Pin") -> bool:
        return (self.version, self.revision, self.digest) == (other.version, other.revision, other.digest)


History = list[Pin]  # the first is installed


@dataclass(frozen=True)
class Records:
    texts: dict[str, str]

    def of(self, source: str) -> History:
        """A record that was deleted is not taken for an uninstall, so the database's copy stands in for it."""
        if source not in self.texts:
            return loaded(source)
        try:
            if history := [Pin.model_validate(each) for each in json.loads(self.texts[source])]:
                return history
        except (ValueError, TypeError, RecursionError):
            pass
        raise Conflict(
            f"The key {source} of the ConfigMap {settings.MODULES_NAMESPACE}/{CONFIG_MAP} is damaged. Restore it, or "
            "remove it and reload all modules."
        )


def _state() -> StateObject:
    return StateObject(access.client(places.CLUSTER), places.namespace(), CONFIG_MAP)


def read() -> Records:
    return Records((_state().read() or {}).get("data") or {})


@writes.despite_conflicts
def update(source: str, change: Callable[[Records], History | None]) -> None:
    """`change` is asked again if the ConfigMap is written meanwhile. With None nothing is written."""
    found = (state := _state()).read()
    if history := change(Records((found or {}).get("data") or {})):
        if not found:
            places.ensure_namespace()
        state.write(found, {source: json.dumps(stored(history[:KEPT]), indent=1)})


def stored(history: History) -> list[Tree]:
    return [each.model_dump(mode="json") for each in history]


def loaded(source: str) -> History:
    """As the last converge found it in the cluster."""
    return all_loaded().get(source, [])


def all_loaded() -> dict[str, History]:
    return {row.source: [Pin.model_validate(each) for each in row.record] for row in InstalledVersion.objects.all()}


def previous(history: History) -> Pin | None:
    """The newest with other files than the installed one."""
    return next((each for each in history if each.digest != history[0].digest), None)
