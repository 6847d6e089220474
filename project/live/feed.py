"""The change feed: any process publishes, and each web process tails it for its own browsers."""

from project.live.models import Change
from project.storage import bells, prepared
from project.storage.transactions import Turn, gather, writing

BELL = "changes"
EVERYTHING = "*"
KEPT_CHANGES = 10_000


def publish(*topics: str) -> None:
    """A transaction writes one row, with all its topics."""
    gather(_write, *topics, turn=Turn.FEED)


def _write(topics: list[str]) -> None:
    # Under the write lock, ids follow commit order, so a reader's cursor cannot pass a change that commits later.
    prepared.insert([Change(topics=topics)])
    bells.ring(BELL)


def latest() -> int:
    return Change.objects.order_by("-id").values_list("id", flat=True).first() or 0


def since(cursor: int) -> tuple[int, set[str]]:
    """The new cursor, and the topics that changed after the old one."""
    newest = latest()
    if not 0 <= newest - cursor < KEPT_CHANGES:  # pruned meanwhile, or the database was replaced
        return newest, {EVERYTHING}
    changes = Change.objects.filter(id__gt=cursor, id__lte=newest).values_list("topics", flat=True)
    return newest, {topic for topics in changes for topic in topics}


def prune() -> None:
    with writing():
        Change.objects.filter(id__lte=latest() - KEPT_CHANGES).delete()
