"""Hook errors by cause, for pages and the API alike."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cache

from django.db.models import QuerySet

from modules_app import known_secrets
from modules_app.hooks import causes
from modules_app.inspection import target_of
from modules_app.models import Hook, HookError
from project.common.errors import Invalid
from project.storage import keys

SORTS = {"last": "-last_at", "first": "-first_at", "count": "-count"}


@dataclass(frozen=True)
class Group:
    id: int
    module: str
    hook: str
    hook_id: int | None
    error: str
    failed_in: str
    ongoing: bool
    count: int
    first_at: datetime
    last_at: datetime
    run_id: int | None


@dataclass(frozen=True)
class Groups:
    """A list that is read a page at a time, and masked as it is read."""

    rows: QuerySet[HookError]

    def __len__(self) -> int:
        return self.rows.count()

    def __getitem__(self, page: slice) -> list[Group]:
        return list(_shown(list(self.rows[page])))


def search(*, module: str = "", q: str = "", sort: str = "") -> Groups:
    """`q` looks at the hook's name only: messages are encrypted, and a match would give away what is masked."""
    if sort and sort not in SORTS:
        raise Invalid(f"`sort` must be one of {', '.join(SORTS)}.")
    rows = HookError.objects.order_by(SORTS[sort or "last"], "-id")
    if module := module.strip():
        rows = rows.filter(owner=target_of(module))
    for word in q.split()[:10]:
        rows = rows.filter(hook__icontains=word[:200])
    return Groups(rows)


def owners() -> list[str]:
    found = HookError.objects.order_by("owner").values_list("owner", flat=True).distinct()
    return [owner.removeprefix("module:") for owner in found]


def _shown(rows: list[HookError]) -> Iterator[Group]:
    masker_for = cache(lambda target: known_secrets.teach(keys.new_masker(), target))
    hooks = {(hook.owner, hook.name): hook for hook in Hook.objects.filter(owner__in={row.owner for row in rows})}
    for row in rows:
        hook = hooks.get((row.owner, row.hook))
        yield Group(
            id=row.id,
            module=row.owner_name,
            hook=row.hook,
            hook_id=hook.id if hook else None,
            error=masker_for(row.owner).text(row.error),
            failed_in=row.failed_in,
            ongoing=bool(hook and hook.error and causes.fingerprint(hook.error) == row.cause),
            count=row.count,
            first_at=row.first_at,
            last_at=row.last_at,
            run_id=row.run_id,
        )
