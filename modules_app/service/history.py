"""What is remembered for longer than runs are: hook errors by their cause, and who changed which setting."""

from dataclasses import dataclass
from datetime import datetime
from functools import cache

from django.db.models import QuerySet

from modules_app.config import inputs, journal
from modules_app.hooks import causes
from modules_app.models import ConfigChange, ConfigWrite, Global, Hook, HookError
from modules_app.models.history import Authored
from modules_app.service import known_secrets
from modules_app.service.inspection import owner_key
from modules_app.service.modules import Section
from project.common import value_changes
from project.common.errors import Invalid
from project.common.masking import Masker
from project.common.targets import Target
from project.common.trees import mapping_at
from project.storage import keys
from project.web.authorship import OUTSIDE, Author, Edit

SORTS = {"last": "-last_at", "first": "-first_at", "count": "-count"}


@dataclass(frozen=True)
class HookErrors:
    """A list that is read a page at a time, and masked as it is read."""

    rows: QuerySet[HookError]

    def __len__(self) -> int:
        return self.rows.count()

    def __getitem__(self, page: slice) -> list[HookError]:
        """Copies that must not be saved."""
        rows, masker_for = list(self.rows[page]), cache(lambda target: known_secrets.teach(keys.new_masker(), target))
        hooks = {(hook.owner, hook.name): hook for hook in Hook.objects.filter(owner__in={row.owner for row in rows})}
        for row in rows:
            row.error = masker_for(row.owner).text(row.error)
            if hook := hooks.get((row.owner, row.hook)):
                row.hook_id, row.ongoing = hook.id, bool(hook.error and causes.fingerprint(hook.error) == row.cause)
        return rows


def hook_errors(*, module: str = "", q: str = "", sort: str = "") -> HookErrors:
    """`q` looks at the hook's name only: messages are encrypted, and a match would give away what is masked."""
    if sort and sort not in SORTS:
        raise Invalid(f"`sort` must be one of {', '.join(SORTS)}.")
    rows = HookError.objects.order_by(SORTS[sort or "last"], "-id")
    if module := module.strip():
        rows = rows.filter(owner=owner_key(module))
    for word in q.split()[:10]:
        rows = rows.filter(hook__icontains=word[:200])
    return HookErrors(rows)


def failed_owners() -> list[str]:
    found = HookError.objects.order_by("owner").values_list("owner", flat=True).distinct()
    return [Target.parse(owner).short_name for owner in found]


def authors_since(scope: Section, since: datetime) -> list[Author]:
    """Also of a write that the watch has not seen yet."""
    rows = [*ConfigChange.objects.filter(key=scope.key)[::-1], *ConfigWrite.objects.filter(key=scope.key)]
    return [Author.of(row.source, row.by, row.at, row.operation_id) for row in rows if row.at >= _earliest(row, since)]


def masker_for(scope: Section, rows: list[ConfigChange]) -> Masker:
    """A secret that any of the rows knows is hidden in all, since it may have been replaced since."""
    sections = [mapping_at(side, scope.key) for row in rows for side in (row.before, row.after)]
    masker = keys.new_masker().learn_values(*sections)
    masker.learn_secrets([*inputs.secrets(Global.get(), scope), *scope.secrets_in(*sections)])
    return masker.learn_secrets(secret for row in rows for secret in row.secrets)


def edits(scope: Section, q: str = "") -> list[Edit]:
    """Newest first."""
    rows = list(ConfigChange.objects.filter(key__in=journal.keys_of(scope)))
    masker = masker_for(scope, rows)

    def edit(row: ConfigChange) -> Edit:
        # The key is left out of the masking, or a module called `credentials` would show nothing at all.
        before, after = ({key: masker.values(it) for key, it in side.items()} for side in (row.before, row.after))
        return Edit(row.at, row.source, row.by, row.operation_id, value_changes.between(before, after, q))

    return [each for each in map(edit, rows) if each.changes]


def _earliest(row: Authored, since: datetime) -> datetime:
    """Kubernetes gives the time of an outside change in whole seconds."""
    return since.replace(microsecond=0) if row.source == OUTSIDE else since
