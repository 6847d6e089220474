"""Keeps a form from undoing what someone else saved after it was opened.

The form carries the state that it was filled from, sealed. If the stored state differs when the form comes back,
nothing is saved. The answer says who changed what, and holds the typing with those changes merged in and a new seal.
"""

import json
import zlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime

from cryptography.fernet import InvalidToken
from django.http import HttpRequest
from django.utils import timezone

from project.common import yaml
from project.common.errors import Conflict
from project.common.trees import ABSENT, Tree
from project.common.yaml_merge import Difference
from project.storage import keys
from project.web.authorship import Author
from project.web.form_fields import Posted, Text

FIELD = "opened_with"


@dataclass(frozen=True)
class State:
    """What a form edits, as it is stored now."""

    fields: Mapping[str, Text]  # by their names in the form
    authors_since: Callable[[datetime], Iterable[Author]]

    @property
    def sealed(self) -> str:
        """For the form's hidden `FIELD`."""
        values = {name: field.remembered for name, field in self.fields.items()}
        content = json.dumps({"at": timezone.now().isoformat(), "values": values})
        return keys.cipher("forms").encrypt(zlib.compress(content.encode())).decode()


class NewerEdit(Conflict):
    code = "newer-edit"
    title = "This was changed after you opened it"

    def __init__(self, authors: list[Author], found: list[Difference], fields: dict[str, Posted]) -> None:
        self.authors, self.fields = authors, fields
        self.differences = [
            replace(each, before=_shown(each.before), after=_shown(each.after))
            for each in sorted(found, key=lambda each: not each.clashes)
        ]
        self.clashes = any(each.clashes for each in found)
        who = " and ".join(dict.fromkeys(author.name for author in authors)) or "Someone"
        what = ", ".join(each.path for each in found[:10]) + (" and more" if found[10:] else "")
        super().__init__(f"{who} changed {what} after you opened this form. Nothing was saved.")


def _shown(value: object) -> str:
    if value is ABSENT:
        return ""
    return value if isinstance(value, str) and value else yaml.dump(value).removesuffix("...\n").strip()


def refuse(request: HttpRequest, state: State) -> None:
    """Raises `NewerEdit` if there is one. For what the database holds, call it inside the change's transaction."""
    if FIELD not in request.POST:
        return
    opened = _unsealed(request.POST[FIELD])
    found: list[Difference] = []
    fields: dict[str, Posted] = {}
    gone = {name: Text(name, "") for name in opened["values"]}  # such as the field of a setting that was removed
    for name, field in (gone | dict(state.fields)).items():
        before, posted = opened["values"].get(name, field.unset), request.POST.getlist(name)
        if before != field.remembered:
            merged, differences = field.merge(before, posted)
            found += differences
            if merged != posted:
                fields[name] = merged
    if found:
        authors = list(state.authors_since(datetime.fromisoformat(opened["at"])))
        raise NewerEdit(authors, found, {**fields, FIELD: [state.sealed]})


def _unsealed(seal: str) -> Tree:
    try:
        opened: Tree = json.loads(zlib.decompress(keys.cipher("forms").decrypt(seal.encode())))
    except InvalidToken:
        raise Conflict(
            "This form was opened under another secret key, so Quarterdeck cannot tell what has changed since. "
            "Nothing was saved. Open the page in a new tab, and copy your changes there."
        ) from None
    return opened
