import logging
from collections.abc import Iterable
from dataclasses import dataclass

from project.live import feed
from project.live.models import Notice
from project.storage.transactions import storable, writing

log = logging.getLogger(__name__)

TOPIC = "notices"


@dataclass(frozen=True)
class Condition:
    title: str
    detail: str
    level: str = "error"


def replace(source: str, conditions: Iterable[Condition]) -> None:
    """Makes these the only notices from this source. Ones that were there already keep their age."""
    wanted = {storable(f"{source}|{condition.title}", 400): condition for condition in conditions}
    with writing():
        candidates = Notice.objects.filter(key__startswith=f"{source}|")  # SQLite ignores case here
        standing = {notice.key: notice for notice in candidates if notice.key.startswith(f"{source}|")}
        changed, _ = Notice.objects.filter(key__in=standing.keys() - wanted.keys()).delete()
        for key, condition in wanted.items():
            notice = standing.get(key) or Notice(key=key, title=storable(condition.title))
            if (notice.level, notice.detail) != (condition.level, condition.detail):
                notice.level, notice.detail = condition.level, condition.detail
                notice.save()
                log.warning("%s. %s", condition.title, condition.detail)
                changed += 1
        if changed:
            feed.publish(TOPIC)
