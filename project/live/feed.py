"""The change feed: any process publishes, and each web process tails it for its own browsers."""

from project.live.models import Change
from project.storage import bells, prepared
from project.storage.transactions import Turn, gather, writing

BELL = "changes"
EVERYTHING = "*"
KEPT_CHANGES = 10_000

_newest = prepared.prepared(lambda: Change.objects.order_by("-id").values_list("id")[:1])
_between = prepared.prepared(lambda old, new: Change.objects.filter(id__gt=old, id__lte=new).values_list("topics"))


def publish(*topics: str) -> None:
    """A transaction writes one row, with all its topics."""
    gather(_write, *topics, turn=Turn.FEED)


def _write(topics: list[str]) -> None:
    # Under the write lock, ids follow commit order, so a reader's cursor cannot pass a change that commits later.
    prepared.insert([Change(topics=topics)])
    bells.ring(BELL)


def latest() -> int:
    return next((id for (id,) in _newest()), 0)


def since(cursor: int) -> tuple[int, set[str]]:
    """The new cursor, and the topics that changed after the old one."""
    newest = latest()
    if not 0 <= newest - cursor < KEPT_CHANGES:  # pruned meanwhile, or the database was replaced
        return newest, {EVERYTHING}
    return newest, {topic for (topics,) in _between(cursor, newest) for topic in topics}


def prune() -> None:
    with writing():
        Change.objects.filter(id__lte=latest() - KEPT_CHANGES).delete()
